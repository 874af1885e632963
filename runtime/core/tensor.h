#pragma once

#include "runtime/core/memory.h"
#include "runtime/core/shape.h"

namespace pith::runtime {

struct StoredConstant;

// Dense and row-major, unless it has `room`. `data` is followed by slack, and may move between runs, so ops never keep
// it.
struct Tensor {
  Element type = Element::kFloat32;
  Shape shape;
  void* data = nullptr;
  Buffer storage;                    // For values that are neither in the arena nor views.
  StoredConstant* stored = nullptr;  // Of a constant, in the model's own tensors.
  Tensor* owner = nullptr;  // Whose storage `data` is in, for a cache that grows in place or a branch's result.
  Dim room = 0;  // Of such a cache, or of a part of another tensor: it is laid out as if `room_axis` had this size.
  int room_axis = 0;

  // The shape that the strides follow from.
  [[nodiscard]] Shape layout() const {
    Shape sizes = shape;
    if (room != 0) sizes[room_axis] = room;
    return sizes;
  }

  [[nodiscard]] int rank() const { return shape.rank; }
  [[nodiscard]] int64_t count() const { return shape.count(); }
  [[nodiscard]] int64_t element_bytes() const { return kernels::element_size(type); }
  [[nodiscard]] int64_t bytes() const { return count() * element_bytes(); }

  template <typename T>
  [[nodiscard]] T* as() const {
    return static_cast<T*>(data);
  }

  [[nodiscard]] std::span<const int64_t> integers() const { return {as<int64_t>(), static_cast<size_t>(count())}; }

  // Gives the tensor memory of its own for its present shape.
  Status own(const pith_allocator& allocator, Error& error) {
    const Status status = storage.reserve(allocator, bytes(), error);
    data = storage.data();
    return status;
  }
};

}  // namespace pith::runtime
