// Tensors, and descriptions of them.
#pragma once

#include <pith/pith.h>

#include <span>

#include "apps/onnxruntime/memory.h"

struct OrtTensorTypeAndShapeInfo {
  ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  std::vector<int64_t> shape;
  std::vector<std::string> names;  // Of the free sizes. There may be fewer than sizes.
  bool has_shape = true;
};

struct OrtTypeInfo {
  OrtTensorTypeAndShapeInfo tensor;  // Of maps, only the type of their values.
  ONNXType kind = ONNX_TYPE_TENSOR;
};

// Copies share the elements.
struct OrtValue {
  [[nodiscard]] size_t count() const;
  [[nodiscard]] size_t bytes() const { return count() * pith_type_size(type); }

  pith_type type = {};
  std::vector<int64_t> shape;
  void* data = nullptr;
  std::shared_ptr<void> owner;  // Null if the elements are borrowed.
  OrtMemoryInfo memory;
  ONNXType kind = ONNX_TYPE_TENSOR;  // Or a map, or a sequence of them.
  std::vector<int64_t> keys;         // Of those.
};

namespace pith::ort {

// The two number their types alike.
inline ONNXTensorElementDataType to_ort(pith_type type) { return static_cast<ONNXTensorElementDataType>(type); }
// Throws for one that Pith lacks.
pith_type to_pith(ONNXTensorElementDataType type);

// Throws for a map or a sequence.
const OrtValue& as_tensor(const OrtValue& value);

OrtValue view_of(const pith_tensor& tensor);
OrtValue copy_of(const pith_tensor& tensor, OrtAllocator& allocator);

// Such as [1,3].
std::string shape_text(std::span<const int64_t> shape);

}  // namespace pith::ort
