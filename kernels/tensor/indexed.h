// Gathering and scattering, over a list of checked offsets.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/base/element.h"
#include "kernels/base/walk.h"

namespace pith::kernels {

struct IndexedAxis {
  int64_t size;
  int64_t stride;
};

// Each step of `bases` has a tuple of indices, one for each axis, which may count from the end. Writes the offsets that
// they add up to. Gives the position of an index that is out of range, or -1.
int64_t locate_indices(const Walk<1>& bases, std::span<const IndexedAxis> axes, const int64_t* indices,
                       int64_t* offsets);

// With one index for each element, the offsets need no list. Gives false if an index is out of range.
[[nodiscard]] bool gather_elements(const Walk<1>& bases, IndexedAxis axis, const int64_t* indices,
                                   int64_t element_bytes, const void* input, void* output);

// Copies the `block` elements at each offset, one block after another.
void gather(std::span<const int64_t> offsets, int64_t block, int64_t element_bytes, const void* input, void* output);

// The list starts with the offset of each block of elements, in a dense tensor with these axes' sizes. It becomes one
// of each element's offset at these axes' strides.
void permute_offsets(std::span<const IndexedAxis> axes, int64_t block, std::span<int64_t> offsets);

// Writes the updates whose offsets are among the `count` from `first` on, which is where `target` starts.
void place_within(int64_t first, int64_t count, std::span<const int64_t> offsets, int64_t element_bytes,
                  const void* updates, void* target);

// In the order of the file format.
enum class ScatterKind : uint8_t { kReplace, kAdd, kMul, kMax, kMin };

// Combines consecutive blocks of `updates` into `target` at each offset, in order. Only replacing takes every type.
void scatter(ScatterKind kind, std::span<const int64_t> offsets, int64_t block, Element element, const void* updates,
             void* target);

}  // namespace pith::kernels
