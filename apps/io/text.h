// Messages, and text that is safe to show.
#pragma once

#include <locale>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace pith::io {

template <typename... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream stream;
  stream.imbue(std::locale::classic());
  (stream << ... << parts);
  return stream.str();
}

template <typename... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  throw std::runtime_error(text(parts...));
}

bool is_utf8(std::string_view bytes);

// With control characters and what is not UTF-8 escaped byte by byte, so that a name from a file cannot steer the
// terminal.
std::string printable(std::string_view name, bool keep_lines = false);
inline std::string in_quotes(std::string_view name) { return '"' + printable(name) + '"'; }

// The lines of a UTF-8 file, without a byte-order mark, trailing spaces or empty lines at the end.
std::vector<std::string> lines_of(std::string_view contents);

// A name that every system takes as one ordinary file.
std::string safe_file_name(std::string_view name);

}  // namespace pith::io
