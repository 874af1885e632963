// The Point Cloud Library's format.
#include <algorithm>
#include <cstring>
#include <map>

#include "apps/io/scan.h"
#include "apps/io/text.h"

extern "C" {
#include <lzf.h>
}

namespace pith::io {
namespace {

using Header = std::map<std::string_view, Words>;

Header take_header(std::string_view& contents) {
  constexpr std::string_view kKeys[] = {"VERSION", "FIELDS", "SIZE",      "TYPE",   "COUNT",
                                        "WIDTH",   "HEIGHT", "VIEWPOINT", "POINTS", "DATA"};
  Header header;
  while (!header.contains("DATA")) {
    const Words words = take_words(contents);
    if (words.empty()) fail("it is cut short inside its header");
    if (words[0].starts_with('#')) continue;
    if (std::ranges::count(kKeys, words[0]) == 0)
      fail("its header has a line that starts with ", in_quotes(words[0].substr(0, 40)), ", which PCD does not");
    if (words.size() == 1) fail("its header has nothing after ", words[0]);
    if (!header.emplace(words[0], Words(words.begin() + 1, words.end())).second)
      fail("its header has ", words[0], " twice");
  }
  return header;
}

std::vector<Field> fields_of(Header& header) {
  const std::map<std::string, pith_type> types = {
      {"F4", PITH_FLOAT32}, {"F8", PITH_FLOAT64}, {"I1", PITH_INT8},   {"I2", PITH_INT16},  {"I4", PITH_INT32},
      {"I8", PITH_INT64},   {"U1", PITH_UINT8},   {"U2", PITH_UINT16}, {"U4", PITH_UINT32}, {"U8", PITH_UINT64}};
  const Words& names = header["FIELDS"];
  header.try_emplace("COUNT", names.size(), "1");
  for (const char* key : {"SIZE", "TYPE", "COUNT"}) {
    if (header[key].size() != names.size())
      fail("its header has ", names.size(), " FIELDS, but ", header[key].size(), " entries for ", key);
  }
  std::vector<Field> fields;
  for (size_t i = 0; i < names.size(); ++i) {
    const auto type = types.find(text(header["TYPE"][i], header["SIZE"][i]));
    if (type == types.end())
      fail("its field ", in_quotes(names[i]), " cannot have TYPE ", printable(header["TYPE"][i]), " and SIZE ",
           printable(header["SIZE"][i]));
    fields.push_back({names[i], type->second, read_count(header["COUNT"][i], "COUNT")});
  }
  return fields;
}

int64_t points_of(const Header& header) {
  const auto count = [&](const char* key, int64_t fallback) {
    return header.contains(key) ? read_count(header.at(key)[0], key) : fallback;
  };
  if (!header.contains("POINTS") && !header.contains("WIDTH")) fail("its header has neither POINTS nor WIDTH");
  const int64_t cells = count("WIDTH", count("POINTS", 0)) * count("HEIGHT", 1);
  if (count("POINTS", cells) != cells || cells > INT32_MAX)
    fail("its header has ", count("POINTS", 0), " POINTS, but its WIDTH and HEIGHT make ", cells);
  return cells;
}

std::string take_compressed(std::string_view& data, int64_t expected) {
  constexpr int64_t kMostGrowth = 88;  // LZF's longest match, of 264 bytes, takes three.
  uint32_t sizes[2] = {};
  if (data.size() >= sizeof(sizes)) std::memcpy(sizes, data.data(), sizeof(sizes));
  if (data.size() < sizeof(sizes) || data.size() - sizeof(sizes) < sizes[0])
    fail("it is cut short inside its compressed data");
  if (sizes[1] != expected) fail("its compressed data are of ", sizes[1], " bytes, but its points take ", expected);
  std::string bytes(std::min(expected, kMostGrowth * sizes[0]), '\0');
  if (expected > 0 && (bytes.size() != sizes[1] ||
                       lzf_decompress(data.data() + sizeof(sizes), sizes[0], bytes.data(), sizes[1]) != sizes[1]))
    fail("its compressed data are damaged");
  data.remove_prefix(sizeof(sizes) + sizes[0]);
  return bytes;
}

}  // namespace

Array read_pcd(std::string_view contents, const FieldChoice& choice) {
  Header header = take_header(contents);
  const std::vector<Field> fields = fields_of(header);
  const int64_t count = points_of(header);
  const PointTable table(fields, count, choice);
  const std::string_view kind = header["DATA"][0];
  Array points;
  if (kind == "ascii") {
    points = table.take_text(contents);
  } else if (kind == "binary") {
    points = table.take_binary(contents, PointTable::Order::kPoints);
  } else if (kind == "binary_compressed") {
    const std::string bytes = take_compressed(contents, count * point_bytes(fields));
    std::string_view rest = bytes;
    points = table.take_binary(rest, PointTable::Order::kFields);
  } else {
    fail("its DATA are ", in_quotes(kind), ", not ascii, binary or binary_compressed");
  }
  require_no_more(contents, count);
  return points;
}

}  // namespace pith::io
