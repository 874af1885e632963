// XNNPACK's microkernels for blocks of 4-bit weights, on Arm cores with a dot product.
#pragma once

#include "kernels/narrow/rounded_product.h"

namespace pith::kernels {

// Without a dot product they widen every nibble to 16 bits, and our own kernel is the shorter (docs/arm.md).
inline bool takes_nibble_microkernels(const Cpu& cpu, NarrowType type) {
  return !PITH_X86 && cpu.has_dot_product && bits_of(type) <= 4;
}

inline constexpr int64_t kNibblePanelWidth = 16;

// Sets the two that multiply. They read the panels as they are packed.
void set_nibble_microkernels(const Cpu& cpu, RoundedKernels& kernels);

}  // namespace pith::kernels
