// The methods for layers on 8-bit inputs and weights. No sum saturates. The weights have a scale and a zero point for
// each output.
#pragma once

#include "kernels/layer/method.h"

namespace pith::kernels {

extern const Method kIntegerGemmMethod;
// Only where a tap reaches every output.
extern const Method kIntegerTransposedMethod;

// None of the rest can give plain sums.
extern const Method kClippedMethod;
// Only on Arm. It rounds the bias to the unit of the sums, as quantized models do.
extern const Method kRequantizingMethod;
extern const Method kIntegerSparseMethod;
extern const Method kIntegerDepthwiseMethod;
extern const Method kIntegerWinograd2Method;
extern const Method kIntegerWinograd4Method;
// Over LayerRun::map. The last axis of the window has the numbers of input and output rows.
extern const Method kIntegerVoxelMethod;
// These widen a few lines at a time for a float method.
extern const Method kWidenedDepthwiseMethod;
extern const Method kWidenedGemmMethod;
extern const Method kWidenedSparseMethod;

// The kernels on slabs, and the depthwise and Winograd ones, have no copy for SSE2: those CPUs are too rare to be worth
// the size.
inline bool has_word_kernels(const Cpu& cpu) { return !PITH_X86 || cpu.isa != Isa::kBaseline; }

WeightFacts survey(const Cpu& cpu, const FilterShape& shape, const NarrowMatrix& weights, const float* bias = nullptr);

// One output's weights, as distances from their zero point.
class WeightRow {
 public:
  WeightRow() = default;
  WeightRow(const NarrowMatrix& matrix, int64_t output)
      : values(reinterpret_cast<const uint8_t*>(matrix.values) + output * matrix.columns),
        offset(matrix.type == NarrowType::kInt8 ? 128 : 0),
        zero(static_cast<int32_t>(matrix.zero_points[output]) + offset) {}

  int32_t operator[](int64_t i) const { return (values[i] ^ offset) - zero; }
  [[nodiscard]] bool is_all_zeros(int64_t depth) const {
    return std::all_of(values, values + depth, [&](uint8_t value) { return (value ^ offset) == zero; });
  }

  const uint8_t* values = nullptr;
  int32_t offset = 0;  // As in Quantization.
  int32_t zero = 0;    // With the offset.
};

// Two weights as the 16-bit halves of a lane.
inline int32_t word_pair(int32_t low, int32_t high) {
  return static_cast<int32_t>((static_cast<uint32_t>(low) & 0xFFFF) | static_cast<uint32_t>(high) << 16);
}

// Passes a block of quantized results through a layer's table, if it has one.
void apply_table(const Cpu& cpu, const Quantization& to, const uint8_t* table, Block block, uint8_t* results);

}  // namespace pith::kernels
