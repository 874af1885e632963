// The product of some rows of quantized values with packed 8-bit weights.
#pragma once

#include "kernels/layer/method.h"

namespace pith::kernels {

// Weights lie in panels of `columns` outputs, as XNNPACK's kernels read them: minus the sum of each output's weights as
// int32, the weights in groups of `step` along the depth, a float scale for each output, and a float bias.
struct IntegerProduct {
  const std::byte* input;
  int64_t input_stride;  // In bytes.
  int64_t rows;
  int64_t depth;
  int32_t zero_point;  // Of the input, in the form in which the kernel reads it.
  float scale;
  const std::byte* panels;
  int64_t outputs;
  Quantization to;
  Bounds bounds;
  void* output;
  int64_t output_stride;  // In elements.
  int64_t bytes_ahead;    // How much to fetch from just after these panels.
};

enum class RowForm : uint8_t { kUnsigned, kSigned, kWide };  // The last is unsigned quantized values as int16.

struct IntegerKernel {
  int64_t rows;
  int64_t columns;
  int64_t step;
  RowForm form;
  bool gives_only_floats;
  void (*multiply)(const IntegerProduct& product);
  // Within each 8 steps of the depth, an output's weights are rotated by twice its place in the panel.
  bool is_rotated = false;

  [[nodiscard]] int64_t padded_depth(int64_t depth) const {
    return round_up(depth, !PITH_X86 && is_rotated ? 8 : step);
  }
  [[nodiscard]] int64_t panel_bytes(int64_t depth) const { return columns * (padded_depth(depth) + 12); }
};

IntegerKernel integer_kernel(const Cpu& cpu, Element output_type, const WeightFacts& facts);

// Writes an output's weights, as int8, into that column of a panel's `weights`, which start as zeros. Returns their
// sum. A phase of a transposed layer has a `depth` other than the matrix's columns.
int64_t pack_output(const Cpu& cpu, const IntegerKernel& kernel, const NarrowMatrix& matrix, int64_t depth,
                    int64_t output, int64_t column, std::byte* weights);

}  // namespace pith::kernels
