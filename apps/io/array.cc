#include "apps/io/array.h"

#include <pith/pack.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <iomanip>
#include <limits>
#include <memory>

#include "apps/io/text.h"

namespace pith::io {
namespace {

double from_float16(uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  double size = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
  if (exponent == 31) size = fraction == 0 ? HUGE_VAL : NAN;
  return bits >> 15 != 0 ? -size : size;
}

uint16_t to_float16(double value) {
  const int sign = std::signbit(value) ? 0x8000 : 0;
  const double size = std::abs(value);
  if (!(size < 65536)) return static_cast<uint16_t>(sign | (std::isnan(value) ? 0x7E00 : 0x7C00));
  const int exponent = size < 0x1p-14 ? -14 : std::ilogb(size);
  return static_cast<uint16_t>(sign | (((exponent + 14) << 10) + static_cast<int>(std::ldexp(size, 10 - exponent))));
}

// Stores the value if the type has it, and some other if not.
void store(double value, pith_type type, char* place) {
  const auto put = [&](auto element) { std::memcpy(place, &element, sizeof(element)); };
  const auto put_whole = [&]<typename T>(T) {
    using Limits = std::numeric_limits<T>;
    put(value >= static_cast<double>(Limits::min()) && value < std::ldexp(1, Limits::digits) ? static_cast<T>(value)
                                                                                             : T{});
  };
  switch (type) {
    case PITH_FLOAT32: return put(static_cast<float>(value));
    case PITH_FLOAT64: return put(value);
    case PITH_FLOAT16: return put(to_float16(value));
    case PITH_BFLOAT16: return put(static_cast<uint16_t>(std::bit_cast<uint32_t>(static_cast<float>(value)) >> 16));
    case PITH_BOOL: return put(value != 0);
    case PITH_UINT8: return put_whole(uint8_t{});
    case PITH_INT8: return put_whole(int8_t{});
    case PITH_UINT16: return put_whole(uint16_t{});
    case PITH_INT16: return put_whole(int16_t{});
    case PITH_UINT32: return put_whole(uint32_t{});
    case PITH_INT32: return put_whole(int32_t{});
    case PITH_UINT64: return put_whole(uint64_t{});
    case PITH_INT64: return put_whole(int64_t{});
  }
}

bool is_wide_integer(pith_type type) { return type == PITH_INT64 || type == PITH_UINT64; }

// Returns whether the element kept its value.
bool convert_element(const pith_tensor& from, size_t index, Array& to) {
  char* place = &to.bytes[index * pith_type_size(to.type)];
  const double value = element_at(from, index);
  if (is_wide_integer(from.type)) {  // A double may not hold it.
    const char* bits = static_cast<const char*>(from.data) + index * sizeof(int64_t);
    if (is_wide_integer(to.type)) {
      std::memcpy(place, bits, sizeof(int64_t));
      return static_cast<const int64_t*>(from.data)[index] >= 0;
    }
    char back[sizeof(int64_t)];
    store(value, from.type, back);
    if (std::memcmp(back, bits, sizeof(back)) != 0) return false;
  }
  store(value, to.type, place);
  const double stored = element_at({to.type, 0, nullptr, place, 1}, 0);
  return stored == value || (std::isnan(stored) && std::isnan(value)) ||
         (from.type == PITH_FLOAT64 && to.type == PITH_FLOAT32);
}

}  // namespace

Array Array::copy_of(const pith_tensor& tensor) {
  const auto* data = static_cast<const char*>(tensor.data);
  return {"",
          tensor.type,
          {tensor.shape, tensor.shape + tensor.rank},
          {data, data + tensor.count * pith_type_size(tensor.type)}};
}

pith_tensor Array::view() const {
  return {type, static_cast<int32_t>(shape.size()), shape.data(), bytes.data(), bytes.size() / pith_type_size(type)};
}

Array read_onnx_tensor(std::string_view contents) {
  pith_onnx_tensor* tensor = nullptr;
  pith_error error;
  if (pith_onnx_tensor_read(contents.data(), contents.size(), &tensor, &error) != PITH_OK) fail(error.message);
  const std::unique_ptr<pith_onnx_tensor, decltype(&pith_onnx_tensor_destroy)> owner(tensor, pith_onnx_tensor_destroy);
  Array array = Array::copy_of(tensor->tensor);
  array.name = tensor->name;
  return array;
}

bool is_float(pith_type type) {
  return type == PITH_FLOAT32 || type == PITH_FLOAT64 || type == PITH_FLOAT16 || type == PITH_BFLOAT16;
}

double element_at(const pith_tensor& tensor, size_t index) {
  const auto as = [&]<typename T>(T) { return static_cast<const T*>(tensor.data)[index]; };
  switch (tensor.type) {
    case PITH_FLOAT32: return as(float{});
    case PITH_FLOAT64: return as(double{});
    case PITH_FLOAT16: return from_float16(as(uint16_t{}));
    case PITH_BFLOAT16: return std::bit_cast<float>(uint32_t{as(uint16_t{})} << 16);
    case PITH_BOOL:
    case PITH_UINT8: return as(uint8_t{});
    case PITH_INT8: return as(int8_t{});
    case PITH_UINT16: return as(uint16_t{});
    case PITH_INT16: return as(int16_t{});
    case PITH_UINT32: return as(uint32_t{});
    case PITH_INT32: return as(int32_t{});
    case PITH_UINT64: return static_cast<double>(as(uint64_t{}));
    case PITH_INT64: return static_cast<double>(as(int64_t{}));
  }
  return NAN;
}

std::string shape_text(std::span<const int64_t> shape) {
  std::string sizes;
  for (const int64_t size : shape) sizes += text(sizes.empty() ? "" : ",", size);
  return "[" + sizes + "]";
}

std::string position_text(const pith_tensor& tensor, size_t index) {
  std::vector<int64_t> position(tensor.rank);
  for (int axis = tensor.rank; axis-- > 0; index /= static_cast<size_t>(tensor.shape[axis])) {
    position[axis] = static_cast<int64_t>(index) % tensor.shape[axis];
  }
  return shape_text(position);
}

Array converted_to(pith_type wanted, Array array) {
  if (array.type == wanted) return array;
  const pith_tensor given = array.view();
  Array result = {array.name, wanted, array.shape, std::vector<char>(given.count * pith_type_size(wanted))};
  for (size_t i = 0; i < given.count; ++i) {
    if (convert_element(given, i, result)) continue;
    fail("it is ", pith_type_name(given.type), ", but the model takes ", pith_type_name(wanted),
         ", which cannot hold the ", std::setprecision(10), element_at(given, i), " at ", position_text(given, i),
         " exactly");
  }
  return result;
}

}  // namespace pith::io
