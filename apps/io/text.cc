#include "apps/io/text.h"

#include <bit>
#include <cstdint>

#include <algorithm>
#include <cctype>

namespace pith::io {

namespace {

// Of the character that `text` starts with. Zero if that is a control character, or not UTF-8.
size_t printable_length(std::string_view text) {
  const auto first = static_cast<unsigned char>(text[0]);
  const auto length = static_cast<size_t>(std::countl_one(first));
  if (length == 0) return first >= 0x20 && first != 0x7F ? 1 : 0;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  uint32_t code = first & (0x7FU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xC0) != 0x80) return 0;
    code = code << 6 | (next & 0x3F);
  }
  constexpr uint32_t kLeast[] = {0xA0, 0x800, 0x10000};
  const bool is_reserved = (code >= 0xD800 && code < 0xE000) || code == 0xFFFE || code == 0xFFFF || code > 0x10FFFF;
  return code >= kLeast[length - 2] && !is_reserved ? length : 0;
}

}  // namespace

std::string printable(std::string_view name, bool keep_lines) {
  std::string result;
  while (!name.empty()) {
    const size_t length = keep_lines && name[0] == '\n' ? 1 : printable_length(name);
    const auto byte = static_cast<unsigned char>(name[0]);
    result += length > 0 ? std::string(name.substr(0, length))
                         : std::string{'\\', 'x', "0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
    name.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

std::vector<std::string> lines_of(std::string_view contents) {
  if (contents.find('\0') != std::string_view::npos) fail("it is not UTF-8 text");
  if (contents.starts_with("\xEF\xBB\xBF")) contents.remove_prefix(3);
  std::istringstream stream((std::string(contents)));
  const char ending = contents.find('\n') != std::string_view::npos ? '\n' : '\r';
  std::vector<std::string> lines;
  for (std::string line; std::getline(stream, line, ending);)
    lines.push_back(line.substr(0, line.find_last_not_of(" \t\r") + 1));
  while (!lines.empty() && lines.back().empty()) lines.pop_back();
  return lines;
}

std::string safe_file_name(std::string_view name) {
  constexpr size_t kLongest = 120;
  size_t length = std::min(name.size(), kLongest);
  while (length > 0 && length < name.size() && (name[length] & 0xC0) == 0x80) --length;
  std::string safe(name.substr(0, length));
  std::ranges::replace_if(
      safe, [](unsigned char c) { return c < 0x80 && std::isalnum(c) == 0 && c != '.' && c != '-'; }, '_');
  std::string stem = safe.substr(0, safe.find('.'));
  std::ranges::transform(stem, stem.begin(), [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
  const bool numbered =
      stem.size() == 4 && (stem.starts_with("com") || stem.starts_with("lpt")) && stem[3] >= '0' && stem[3] <= '9';
  const bool is_device = numbered || stem == "con" || stem == "prn" || stem == "aux" || stem == "nul";
  return stem.empty() || is_device ? "_" + safe : safe;
}

}  // namespace pith::io
