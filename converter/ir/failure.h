// The converter's one exception. The C API turns it into a status and a message.
#pragma once

#include <cmath>
#include <stdexcept>
#include <string>
#include <string_view>

#include "runtime/core/error.h"

namespace pith::converter {

using runtime::Dim;
using runtime::Element;
using runtime::Shape;
using runtime::Status;

class Failure : public std::runtime_error {
 public:
  Failure(Status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  [[nodiscard]] Status status() const { return status_; }

 private:
  Status status_;
};

// A node whose shapes or constants would make it fail at every run. In a branch, that is no fault until it is taken.
class SureToFail : public Failure {
 public:
  explicit SureToFail(const std::string& message) : Failure(Status::kBadModel, message) {}
};

inline std::string to_text(std::string_view text) { return std::string(text); }
inline std::string to_text(Element type) { return runtime::type_name(type); }
std::string to_text(const Shape& shape);
std::string to_text(std::integral auto number) { return std::to_string(number); }

template <typename... Parts>
std::string text(const Parts&... parts) {
  std::string result;
  ((result += to_text(parts)), ...);
  return result;
}

// A name from a model, in quotes, with control characters escaped and a very long one cut.
std::string in_quotes(std::string_view name);

// The model breaks ONNX's rules.
template <typename... Parts>
[[noreturn]] void invalid(const Parts&... parts) {
  throw Failure(Status::kBadModel, text(parts...));
}

// The model is valid, but Pith lacks something.
template <typename... Parts>
[[noreturn]] void unsupported(const Parts&... parts) {
  throw Failure(Status::kUnsupported, text(parts...));
}

template <typename... Parts>
[[noreturn]] void bad_option(const Parts&... parts) {
  throw Failure(Status::kBadArgument, text(parts...));
}

// Calls work(runtime::Error&), and throws if it fails.
template <typename Work>
void or_throw(const Work& work) {
  pith_error message = {};
  runtime::Error error(&message);
  const Status status = work(error);
  if (status != Status::kOk) throw Failure(status == Status::kBadInput ? Status::kBadModel : status, message.message);
}

}  // namespace pith::converter
