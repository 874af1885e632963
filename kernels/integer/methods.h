// The methods for layers on 8-bit inputs and weights. No sum saturates. The weights have a scale and a zero point for
// each output.
#pragma once

#include <cstdlib>

#include "kernels/layer/method.h"

namespace pith::kernels {

extern const Method kIntegerGemmMethod;
// Only where a tap reaches every output.
extern const Method kIntegerTransposedMethod;
// These two widen a few lines at a time for the float method. They cannot give plain sums.
extern const Method kIntegerDepthwiseMethod;
extern const Method kIntegerSparseMethod;

// Passes a block of quantized results through a layer's table, if it has one.
void apply_table(const Cpu& cpu, const Quantization& to, const uint8_t* table, Block block, uint8_t* results);

inline bool have_seven_bits(const FilterShape& shape, const NarrowMatrix& weights) {
  const auto flip = static_cast<std::byte>(weights.type == NarrowType::kInt8 ? 0 : 0x80);
  return std::all_of(weights.values, weights.values + shape.outputs * shape.depth(),
                     [&](std::byte value) { return std::abs(static_cast<int8_t>(value ^ flip)) <= 64; });
}

}  // namespace pith::kernels
