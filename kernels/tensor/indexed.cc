#include "kernels/tensor/indexed.h"

#include <algorithm>

#include "kernels/base/scalar.h"

namespace pith::kernels {
namespace {

template <typename T>
void copy_block(const T* from, int64_t block, T* to) {
  if (block == 1) {
    *to = *from;
  } else {
    std::copy_n(from, block, to);
  }
}

template <typename T>
T combine(ScatterKind kind, T old, T update) {
  switch (kind) {
    case ScatterKind::kAdd: return plus(old, update);
    case ScatterKind::kMul: return times(old, update);
    case ScatterKind::kMax: return maximum(old, update);
    default: return minimum(old, update);
  }
}

}  // namespace

void gather(std::span<const int64_t> offsets, int64_t block, int64_t element_bytes, const void* input, void* output) {
  with_size(element_bytes, [&]<typename T>(T) {
    T* to = static_cast<T*>(output);
    for (const int64_t offset : offsets) {
      copy_block(static_cast<const T*>(input) + offset, block, to);
      to += block;
    }
  });
}

void scatter(ScatterKind kind, std::span<const int64_t> offsets, int64_t block, Element element, const void* updates,
             void* target) {
  const auto each_block = [&]<typename T>(T, auto apply) {
    const T* from = static_cast<const T*>(updates);
    for (const int64_t offset : offsets) {
      apply(from, static_cast<T*>(target) + offset);
      from += block;
    }
  };
  if (kind == ScatterKind::kReplace) {
    with_size(element_size(element), [&]<typename T>(T type) {
      each_block(type, [&](const T* from, T* to) { copy_block(from, block, to); });
    });
    return;
  }
  with_number(element, [&]<typename T>(T type) {
    each_block(type, [&](const T* from, T* to) {
      for (int64_t i = 0; i < block; ++i) to[i] = combine(kind, to[i], from[i]);
    });
  });
}

}  // namespace pith::kernels
