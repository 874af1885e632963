#pragma once

#include <cstdint>

#include "kernels/base/cpu.h"

namespace pith::kernels {

// The consecutive input rows that make one output row.
struct Taps {
  int64_t first;
  int64_t count;
};

// For each output row, its taps and `width` places for their weights.
struct AxisTaps {
  const Taps* taps;
  const float* weights;
  int64_t width;
};

// Writes the output rows [begin, end), with `empty` in those that have no taps. `output` is where row 0 would be.
void weighted_sums(const Cpu& cpu, const AxisTaps& sums, float empty, int64_t begin, int64_t end, int64_t columns,
                   const float* input, float* output);

}  // namespace pith::kernels
