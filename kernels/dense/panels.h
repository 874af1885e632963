// A weight matrix in the layout that XNNPACK's microkernels read: panels of NR outputs, each with its biases and then a
// row for each step of the depth.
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
      : kernels(cpu, output_count, depth_steps), outputs(output_count), depth(depth_steps) {}

  // Where the panel of `output`, a multiple of NR, begins.
  [[nodiscard]] int64_t offset(int64_t output) const { return output * (depth + 1); }
  [[nodiscard]] int64_t floats() const { return offset(round_up(outputs, kernels.columns())); }
  [[nodiscard]] int64_t bytes() const { return floats() * int64_t{sizeof(float)}; }

  // How many outputs to take at a time so that their weights stay within that many bytes.
  [[nodiscard]] int64_t slice_outputs(int64_t most_bytes) const;

  // The bias may be null. `packed` has room for floats() and is aligned to a vector.
  void pack(const Cpu& cpu, WeightMatrix weights, const float* bias, float* packed) const;

  // output[rows, outputs] = input[rows, depth] * packed + bias, for any number of rows. Strides count floats.
  // `are_far` says that the weights, and those after them, have to come from memory.
  void multiply(const Cpu& cpu, int64_t rows, const float* input, int64_t input_stride, const float* packed,
                float* output, int64_t output_stride, bool are_far = false) const;

  Microkernels kernels;
  int64_t outputs = 0;
  int64_t depth = 0;
};

// Whether weights of that size are gone from the second-level cache by the time that they are needed again.
inline bool outgrow_cache(const Cpu& cpu, int64_t bytes) { return bytes > cpu.l2_bytes / 2; }

}  // namespace pith::kernels
