#include "apps/io/text.h"

#include <algorithm>
#include <cctype>

namespace pith::io {

std::string printable(std::string_view name, bool keep_lines) {
  std::string result;
  for (size_t i = 0; i < name.size(); ++i) {
    const bool is_c1 = name[i] == '\xC2' && i + 1 < name.size() && (name[i + 1] & 0xE0) == 0x80;
    const auto code = static_cast<unsigned char>(name[is_c1 ? ++i : i]);
    if (is_c1 || code == 0x7F || (code < 0x20 && !(keep_lines && code == '\n'))) {
      result += {'\\', 'x', "0123456789abcdef"[code >> 4], "0123456789abcdef"[code & 15]};
    } else {
      result += name[i];
    }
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
