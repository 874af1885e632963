// The product of some rows of quantized values with packed 8-bit weights.
#pragma once

#include "kernels/base/epilogue.h"
#include "kernels/integer/quantization.h"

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

  [[nodiscard]] int64_t panel_bytes(int64_t depth) const { return columns * (round_up(depth, step) + 12); }
};

IntegerKernel integer_kernel(const Cpu& cpu, Element output_type, bool has_seven_bit_weights);

}  // namespace pith::kernels
