// Convolution and fully connected layers on 8-bit inputs and weights. No sum saturates.
#pragma once

#include "kernels/dense/filter.h"
#include "kernels/integer/levels.h"

namespace pith::kernels {

struct IntegerWeights {
  Element type;
  const uint8_t* levels;  // Laid out as FilterShape says.
  const float* bias;      // These three may be null.
  const float* scales;
  const uint8_t* zeros;
  int64_t scale_step;  // 1 if there is one for each output, and 0 if one for all.
  int64_t zero_step;

  // As int8, whatever the type.
  [[nodiscard]] int8_t signed_level(uint8_t level) const {
    return static_cast<int8_t>(type == Element::kInt8 ? level : level ^ 0x80);
  }
  [[nodiscard]] int8_t zero(int64_t output) const {
    return signed_level(zeros != nullptr ? zeros[output * zero_step] : 0);
  }
  [[nodiscard]] float scale(int64_t output) const { return scales != nullptr ? scales[output * scale_step] : 1; }
};

// Packing reads only the window's kernels, strides and dilations.
struct IntegerLayer {
  FilterShape shape;
  Window window;
  Activation activation;
  Levels to;                                   // May be float32, or int32 for the plain sums.
  const FilterMethod* float_method = nullptr;  // For kWideningMethod.
  bool has_small_weights = false;              // What are_small() says, if it was asked.
};

struct IntegerConvolution {
  const Machine& machine;
  const IntegerLayer& layer;
  const std::byte* packed;
  const uint8_t* input;
  Levels from;
  void* output;
  std::byte* scratch;
};

struct IntegerMethod {
  int64_t (*packed_bytes)(const Cpu& cpu, const IntegerLayer& layer);
  int64_t workspace_element_bytes;  // For each weight, while packing.
  void (*pack)(const Cpu& cpu, const IntegerLayer& layer, const IntegerWeights& weights, std::byte* workspace,
               std::byte* packed);
  int64_t (*scratch_bytes)(const Machine& machine, const IntegerLayer& layer);
  void (*run)(const IntegerConvolution& job);
};

extern const IntegerMethod kIntegerGemmMethod;
// The window is as in deconvolution.h, and a tap reaches every output.
extern const IntegerMethod kIntegerTransposedMethod;
// Widens a few lines at a time for a float method. It cannot give plain sums.
extern const IntegerMethod kWideningMethod;

// Whether they have only seven bits, which allows a quicker kernel on some CPUs.
bool are_small(const FilterShape& shape, const IntegerWeights& weights);

void dequantize_weights(const Cpu& cpu, const FilterShape& shape, const IntegerWeights& weights, float* values);

}  // namespace pith::kernels
