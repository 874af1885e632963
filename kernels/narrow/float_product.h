// Products of floats with narrow panels.
#pragma once

#include "kernels/narrow/panels.h"
#include "kernels/narrow/streams.h"

namespace pith::kernels {

struct FloatKernels {
  // output = input * panels + bias, reading the values as they are. The input is padded with zeros to a word.
  void (*multiply_row)(const NarrowPanels& panels, const PanelStreams& streams, const float* input);
  // Writes a panel's biases and then each step of the depth as a row of W floats. Rows lie `stride` floats apart.
  void (*widen)(const NarrowPanels& panels, const std::byte* panel, float* floats, int64_t stride);
};

// Null ones if this CPU lacks the instructions.
FloatKernels float_kernels(const Cpu& cpu, const NarrowForm& form);

}  // namespace pith::kernels
