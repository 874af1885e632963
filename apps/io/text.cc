#include "apps/io/text.h"

#include <algorithm>
#include <cctype>

namespace pith::io {

namespace {

// The character that `text` starts with, and its length. That is zero if it is not UTF-8.
std::pair<char32_t, size_t> first_character(std::string_view text) {
  std::mbstate_t state = {};
  char32_t code = 0;
  char32_t* code_end = nullptr;
  const char* end = text.data();
  std::use_facet<std::codecvt<char32_t, char, std::mbstate_t>>(std::locale::classic())
      .in(state, text.data(), text.data() + text.size(), end, &code, &code + 1, code_end);
  return {code, static_cast<size_t>(end - text.data())};
}

// Zero for a control character too, and for those that XML forbids.
size_t printable_length(std::string_view text) {
  const auto [code, length] = first_character(text);
  const bool is_control = code < 0x20 || (code >= 0x7F && code < 0xA0);
  return is_control || (code >= 0xD800 && code < 0xE000) || code == 0xFFFE || code == 0xFFFF ? 0 : length;
}

}  // namespace

bool is_utf8(std::string_view bytes) {
  for (size_t length = 0; !bytes.empty(); bytes.remove_prefix(length)) {
    length = first_character(bytes).second;
    if (length == 0) return false;
  }
  return true;
}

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
  if (contents.find('\0') != std::string_view::npos) fail("it is not UTF-8 text: save it as UTF-8");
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
