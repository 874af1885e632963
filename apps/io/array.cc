#include "apps/io/array.h"

#include <pith/pack.h>

#include <bit>
#include <cmath>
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

Array narrowed_for(pith_type wanted, Array array) {
  if (array.type != PITH_FLOAT64 || wanted != PITH_FLOAT32) return array;
  const pith_tensor wide = array.view();
  std::vector<float> narrow(wide.count);
  for (size_t i = 0; i < narrow.size(); ++i) narrow[i] = static_cast<float>(element_at(wide, i));
  return Array::copy_of({PITH_FLOAT32, wide.rank, wide.shape, narrow.data(), wide.count});
}

}  // namespace pith::io
