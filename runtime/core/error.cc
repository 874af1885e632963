#include "runtime/core/error.h"

#include <cstring>

namespace pith::runtime {

const char* type_name(kernels::Element type) {
  using enum kernels::Element;
  switch (type) {
    case kFloat32: return "float32";
    case kUint8: return "uint8";
    case kInt8: return "int8";
    case kUint16: return "uint16";
    case kInt16: return "int16";
    case kInt32: return "int32";
    case kInt64: return "int64";
    case kBool: return "bool";
    case kFloat16: return "float16";
    case kFloat64: return "float64";
    case kUint32: return "uint32";
    case kUint64: return "uint64";
    case kBfloat16: return "bfloat16";
    case kNeighbourMap: return "neighbours";
  }
  return "unknown";
}

Status Error::fail(Status status, const char* pattern, std::initializer_list<Detail> details) {
  length_ = 0;
  append(pattern, details);
  return status;
}

void Error::append(const char* pattern, std::initializer_list<Detail> details) {
  if (target_ == nullptr) return;
  for (const Detail& detail : details) {
    const char* slot = std::strstr(pattern, "{}");
    if (slot == nullptr) break;
    put(pattern, static_cast<size_t>(slot - pattern));
    put(detail);
    pattern = slot + 2;
  }
  put(pattern, std::strlen(pattern));
}

void Error::prepend(const char* pattern, std::initializer_list<Detail> details) {
  if (target_ == nullptr) return;
  const pith_error rest = *target_;
  const size_t rest_length = length_;
  length_ = 0;
  append(pattern, details);
  put(rest.message, rest_length);
}

void Error::put(const char* text, size_t length) {
  size_t taken = std::min(length, sizeof(target_->message) - 1 - length_);
  while (taken > 0 && taken < length && (text[taken] & 0xC0) == 0x80) --taken;  // Never half a character.
  std::memcpy(target_->message + length_, text, taken);
  length_ += taken;
  target_->message[length_] = '\0';
}

void Error::put(const Detail& detail) {
  if (detail.text_ != nullptr) {
    constexpr size_t kLongestName = 400;  // Leaves room for the reason that follows it.
    size_t length = std::min(std::strlen(detail.text_), kLongestName);
    while (length > 0 && (detail.text_[length] & 0xC0) == 0x80) --length;
    put(detail.text_, length);
  } else if (detail.shape_ != nullptr) {
    put("[", 1);
    for (int axis = 0; axis < detail.shape_->rank; ++axis) {
      const Dim size = (*detail.shape_)[axis];
      if (axis > 0) put(",", 1);
      put(is_unknown_code(size) ? Detail("?") : Detail(size));
    }
    put("]", 1);
  } else {
    char digits[24];
    char* first = std::end(digits);
    auto rest = static_cast<uint64_t>(detail.number_);
    if (detail.number_ < 0) rest = 0 - rest;
    do {
      *--first = static_cast<char>('0' + rest % 10);
      rest /= 10;
    } while (rest != 0);
    if (detail.number_ < 0) *--first = '-';
    put(first, static_cast<size_t>(std::end(digits) - first));
  }
}

}  // namespace pith::runtime
