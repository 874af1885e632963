// Narrow weights, packed so that one load gives a step of the depth for a whole vector of outputs. A panel has W
// outputs, two vectors of them:
//
//   W biases | for each block of the depth:  W scales | [W zero points] | for each step: W values
//
// Biases, scales and zero points are floats. Four-bit values lie two steps to a byte, the earlier one low, and two-bit
// ones are held as four-bit ones.
#pragma once

#include "kernels/layer/method.h"

namespace pith::kernels {

struct NarrowPanels {
  NarrowPanels(const Cpu& cpu, const Layer& layer)
      : type(layer.narrow.type == NarrowType::kInt2 ? NarrowType::kInt4 : layer.narrow.type),
        width(int64_t{2} * cpu.lanes()),
        depth(layer.shape.depth()),
        block_depth(std::min(layer.narrow.block_depth, depth)),
        has_zero_points(layer.narrow.has_zero_points) {}

  // The size of a panel, over W. Blocks of four-bit values have an even depth, unless they are the last.
  [[nodiscard]] int64_t output_bytes() const {
    return round_up(divide_up(depth * bits_of(type), 8), 4) + 4 +
           divide_up(depth, block_depth) * (has_zero_points ? 8 : 4);
  }

  // Writes the panels of `padded_outputs` outputs, a multiple of W, of which the matrix has the first `outputs`.
  void pack(const Weights& weights, int64_t outputs, int64_t padded_outputs, std::byte* packed) const;

  // Makes XNNPACK's float panels, `columns` wide, of some panels. That is a multiple of W.
  void widen(const Cpu& cpu, const std::byte* packed, int64_t outputs, int64_t columns, float* floats) const;

  // output[outputs] = input[depth] * packed + bias, reading the values as they are.
  void multiply_row(const Cpu& cpu, const std::byte* packed, int64_t outputs, const float* input, float* output) const;

  NarrowType type;
  int64_t width;
  int64_t depth;
  int64_t block_depth;
  bool has_zero_points;
};

}  // namespace pith::kernels
