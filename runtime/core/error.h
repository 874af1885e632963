// Failures: a status that cannot be ignored, and a message built without allocating.
#pragma once

#include <pith/pith.h>

#include <concepts>
#include <initializer_list>

#include "kernels/base/element.h"
#include "runtime/core/shape.h"

namespace pith::runtime {

enum class [[nodiscard]] Status : uint8_t {
  kOk = PITH_OK,
  kBadArgument = PITH_BAD_ARGUMENT,
  kBadModel = PITH_BAD_MODEL,
  kUnsupported = PITH_UNSUPPORTED,
  kBadInput = PITH_BAD_INPUT,
  kIoError = PITH_IO_ERROR,
  kOutOfMemory = PITH_OUT_OF_MEMORY,
  kCancelled = PITH_CANCELLED,
  kTimedOut = PITH_TIMED_OUT,
  kUndecided = 255,  // Only in the converter: not even the rank of the outputs can be known yet.
};

#define PITH_TRY(expression)                                                                                           \
  do {                                                                                                                 \
    if (const ::pith::runtime::Status failure = (expression); failure != ::pith::runtime::Status::kOk) return failure; \
  } while (false)

const char* type_name(kernels::Element type);

// A value for a "{}" in a message.
class Detail {
 public:
  // NOLINTBEGIN(google-explicit-constructor): callers list plain values.
  Detail(const char* text) : text_(text) {}
  Detail(kernels::Element type) : text_(type_name(type)) {}
  Detail(const Shape& shape) : shape_(&shape) {}
  Detail(std::integral auto number) : number_(static_cast<int64_t>(number)) {}
  // NOLINTEND(google-explicit-constructor)

 private:
  friend class Error;
  const char* text_ = nullptr;
  const Shape* shape_ = nullptr;
  int64_t number_ = 0;
};

// Writes into the caller's pith_error, if there is one. A message that is too long is cut.
class Error {
 public:
  explicit Error(pith_error* target = nullptr) : target_(target) {}

  Status fail(Status status, const char* pattern, std::initializer_list<Detail> details = {});
  void append(const char* pattern, std::initializer_list<Detail> details = {});
  void prepend(const char* pattern, std::initializer_list<Detail> details = {});

 private:
  void put(const char* text, size_t length);
  void put(const Detail& detail);

  pith_error* target_;
  size_t length_ = 0;
};

}  // namespace pith::runtime
