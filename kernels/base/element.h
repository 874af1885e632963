// The types that tensors hold.
#pragma once

#include <cstdint>

namespace pith::kernels {

// Numbered as in ONNX.
enum class Element : uint8_t {
  kFloat32 = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUint32 = 12,
  kUint64 = 13,
  kBfloat16 = 16,
  kNeighbourMap = 17,  // Private to the sparse ops. It has no size, so no port, constant or cast can have it.
};

// Zero for a number that names no type.
constexpr int64_t element_size(Element element) {
  switch (element) {
    case Element::kUint8:
    case Element::kInt8:
    case Element::kBool: return 1;
    case Element::kUint16:
    case Element::kInt16:
    case Element::kFloat16:
    case Element::kBfloat16: return 2;
    case Element::kFloat32:
    case Element::kInt32:
    case Element::kUint32: return 4;
    case Element::kInt64:
    case Element::kFloat64:
    case Element::kUint64: return 8;
    case Element::kNeighbourMap: break;
  }
  return 0;
}

// Calls visit(T{}) with the C++ type of float32, float64, int32 or int64: the types that have arithmetic.
template <typename Visit>
auto with_number(Element element, const Visit& visit) {
  switch (element) {
    case Element::kFloat64: return visit(double{});
    case Element::kInt32: return visit(int32_t{});
    case Element::kInt64: return visit(int64_t{});
    default: return visit(float{});
  }
}

// Calls visit(T{}) with the unsigned type of that many bytes.
template <typename Visit>
auto with_size(int64_t bytes, const Visit& visit) {
  switch (bytes) {
    case 1: return visit(uint8_t{});
    case 2: return visit(uint16_t{});
    case 8: return visit(uint64_t{});
    default: return visit(uint32_t{});
  }
}

}  // namespace pith::kernels
