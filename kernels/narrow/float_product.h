// Products of floats with narrow panels.
#pragma once

#include "kernels/narrow/panels.h"

namespace pith::kernels {

// Each works on one panel.
struct FloatKernels {
  // output[outputs] = input * panel + bias, reading the values as they are. The input is padded with zeros to a word.
  void (*multiply_row)(const NarrowPanels& panels, const std::byte* panel, const float* input, float* output,
                       int64_t outputs);
  // Writes the biases and then each step of the depth as a row of W floats. Rows lie `stride` floats apart.
  void (*widen)(const NarrowPanels& panels, const std::byte* panel, float* floats, int64_t stride);
};

// Null ones if this CPU lacks the instructions.
FloatKernels float_kernels(const Cpu& cpu, const NarrowForm& form);

}  // namespace pith::kernels
