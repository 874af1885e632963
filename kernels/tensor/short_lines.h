// Lines too short to fill a vector are transposed, a block at a time, so that each lane works on a line of its own.
#pragma once

#include "kernels/tensor/reduce.h"
#include "kernels/tensor/transpose.h"

namespace pith::kernels {

// Floats in a block, which lies on the stack.
inline constexpr int64_t kShortLinesBlock = 1024;

// It does not depend on `outer`, so a line's result does not depend on how the work is split.
inline bool has_short_lines(AxisView view) {
  return view.inner == 1 ? view.length < kWidestVector : view.inner < 8 && view.length * view.inner <= 64;
}

// Calls work(first, count, block) for blocks of `count` slices, each transposed to [length, inner, count].
template <typename Work>
void for_transposed_slices(const Cpu& cpu, AxisView view, const float* input, const Work& work) {
  alignas(kAlignment) float block[kShortLinesBlock + kWidestVector];
  const int64_t slice = view.length * view.inner;
  const int64_t most = kShortLinesBlock / std::max<int64_t>(slice, 2 * view.inner) / kWidestVector * kWidestVector;
  for (int64_t first = 0; first < view.outer; first += most) {
    const int64_t count = std::min(most, view.outer - first);
    transpose(cpu, count, slice, input + first * slice, slice, block, count);
    work(first, count, block);
  }
}

}  // namespace pith::kernels
