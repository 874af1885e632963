// A weight matrix in the layout that XNNPACK's microkernels read.
#pragma once

#include "kernels/base/sizes.h"
#include "kernels/xnnpack/microkernels.h"

namespace pith::kernels {

// The weight of (output, step of the depth) is at data[output * output_stride + step * depth_stride]. One of the two
// strides is 1.
struct WeightMatrix {
  const float* data;
  int64_t output_stride;
  int64_t depth_stride;
};

struct Panels {
  Panels() = default;
  Panels(const Cpu& cpu, int64_t output_count, int64_t depth_steps)
      : kernels(cpu, output_count), outputs(output_count), depth(depth_steps) {}

  // Where the panel of `output`, a multiple of the panel width, begins.
  [[nodiscard]] int64_t offset(int64_t output) const { return output * (depth + 1); }
  [[nodiscard]] int64_t floats() const { return offset(round_up(outputs, kernels.columns())); }

  // How many outputs to take at a time so that their weights stay in the second-level cache.
  [[nodiscard]] int64_t slice_outputs(const Cpu& cpu) const;

  // The bias may be null. `packed` has room for floats() and is aligned to a vector.
  void pack(const Cpu& cpu, WeightMatrix weights, const float* bias, float* packed) const;

  // output[rows, outputs] = input[rows, depth] * packed + bias, for any number of rows. Strides count floats.
  // `streams` says that the weights, and those after them, have to come from memory.
  void multiply(const Cpu& cpu, int64_t rows, const float* input, int64_t input_stride, const float* packed,
                float* output, int64_t output_stride, bool streams = false) const;

  Microkernels kernels;
  int64_t outputs = 0;
  int64_t depth = 0;
};

}  // namespace pith::kernels
