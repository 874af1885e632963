// Stanford's polygon format. Only its vertices are read.
#include <algorithm>
#include <map>

#include "apps/io/scan.h"
#include "apps/io/text.h"

namespace pith::io {
namespace {

struct PlyElement {
  std::string_view name;
  int64_t count = 0;
  std::vector<Field> fields;
  bool has_list = false;
};

pith_type ply_type(std::string_view word) {
  const std::map<std::string_view, pith_type> types = {
      {"char", PITH_INT8}, {"uchar", PITH_UINT8}, {"short", PITH_INT16},   {"ushort", PITH_UINT16},
      {"int", PITH_INT32}, {"uint", PITH_UINT32}, {"float", PITH_FLOAT32}, {"double", PITH_FLOAT64}};
  for (const auto& [name, type] : types) {
    if (word == name || word == pith_type_name(type)) return type;
  }
  fail("its header has the unknown type ", in_quotes(word));
}

std::vector<PlyElement> take_elements(std::string_view& contents, std::string_view& format) {
  std::vector<PlyElement> elements;
  for (Words words; (words = take_words(contents)) != Words{"end_header"};) {
    if (words.empty()) fail("it is cut short inside its header");
    const bool is_property = words[0] == "property" && !elements.empty();
    if (words[0] == "format" && words.size() == 3) {
      format = words[1];
    } else if (words[0] == "element" && words.size() == 3) {
      elements.push_back({words[1], read_count(words[2], "count of elements"), {}});
    } else if (is_property && words.size() == 3) {
      elements.back().fields.push_back({words[2], ply_type(words[1])});
    } else if (is_property && words.size() == 5 && words[1] == "list") {
      elements.back().has_list = true;
    } else if (words[0] != "comment" && words[0] != "obj_info") {
      fail(contents.empty() ? "it is cut short: " : "", "its header has a damaged line that starts with ",
           in_quotes(words[0].substr(0, 40)));
    }
  }
  return elements;
}

void skip(const PlyElement& element, bool is_text, std::string_view& contents) {
  for (int64_t i = 0; is_text && i < element.count && !contents.empty(); ++i) take_words(contents);
  if (is_text || element.count == 0) return;
  if (element.has_list) fail("its element ", in_quotes(element.name), " has lists, and comes before the vertices");
  contents.remove_prefix(std::min<int64_t>(element.count * point_bytes(element.fields), std::ssize(contents)));
}

}  // namespace

Array read_ply(std::string_view contents, const FieldChoice& choice) {
  if (take_words(contents) != Words{"ply"}) fail("it does not start as a PLY file does");
  std::string_view format;
  const std::vector<PlyElement> elements = take_elements(contents, format);
  if (format != "ascii" && format != "binary_little_endian" && format != "binary_big_endian")
    fail("its format is ", in_quotes(format), ", not ascii, binary_little_endian or binary_big_endian");
  const auto vertices = std::ranges::find(elements, "vertex", &PlyElement::name);
  if (vertices == elements.end()) fail("it has no element \"vertex\"");
  if (vertices->has_list) fail("its vertices have lists");
  for (auto element = elements.begin(); element != vertices; ++element) skip(*element, format == "ascii", contents);
  const PointTable table(vertices->fields, vertices->count, choice);
  using enum PointTable::Order;
  Array points = format == "ascii"
                     ? table.take_text(contents)
                     : table.take_binary(contents, format == "binary_big_endian" ? kBigEndianPoints : kPoints);
  if (std::all_of(vertices + 1, elements.end(), [](const PlyElement& later) { return later.count == 0; }))
    require_no_more(contents, vertices->count);
  return points;
}

}  // namespace pith::io
