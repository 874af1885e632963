#include "converter/ir/failure.h"

namespace pith::converter {

std::string to_text(const Shape& shape) {
  pith_error message = {};
  runtime::Error(&message).append("{}", {shape});
  return message.message;
}

std::string in_quotes(std::string_view name) {
  constexpr size_t kLongest = 300;
  std::string result = "\"";
  for (const char c : name) {
    const auto code = static_cast<unsigned char>(c);
    if (result.size() > kLongest && (code & 0xC0) != 0x80) return result + "...\"";
    if (code < 0x20 || code == 0x7F) {
      result += {'\\', 'x', "0123456789abcdef"[code >> 4], "0123456789abcdef"[code & 15]};
    } else {
      result += c;
    }
  }
  return result + '"';
}

}  // namespace pith::converter
