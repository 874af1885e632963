// The weights of a convolution or a fully connected layer, and the method that suits them on one CPU.
#pragma once

#include <array>

#include "kernels/base/epilogue.h"
#include "kernels/base/window.h"

namespace pith::kernels {

// Weights are laid out [outputs, depth, height, width, group_inputs].
struct FilterShape {
  int64_t outputs = 0;
  int64_t group_inputs = 0;
  int64_t groups = 1;
  std::array<int64_t, 3> kernel = {1, 1, 1};
  // For the pruned method.
  int64_t block_rows = 1;
  int64_t blocks = 0;

  [[nodiscard]] int64_t inputs() const { return groups * group_inputs; }
  [[nodiscard]] int64_t group_outputs() const { return outputs / groups; }
  [[nodiscard]] int64_t taps() const { return kernel[0] * kernel[1] * kernel[2]; }
  [[nodiscard]] int64_t depth() const { return taps() * group_inputs; }
};

// One run of a layer. Tensors are channels-last, and the output is not empty.
struct Convolution {
  const Machine& machine;
  const FilterShape& shape;
  const Window& window;
  const float* packed;
  const float* input;
  Epilogue epilogue;
  float* output;
  std::byte* scratch;
};

struct FilterMethod {
  const char* name;
  int64_t (*packed_floats)(const Cpu& cpu, const FilterShape& shape);
  // The bias may be null. `packed` is aligned.
  void (*pack)(const Cpu& cpu, const FilterShape& shape, const float* weights, const float* bias, float* packed);
  int64_t (*scratch_bytes)(const Machine& machine, const FilterShape& shape, const Window& window);
  void (*run)(const Convolution& convolution);
  // It can run on a few lines of a window, whose input may be a ring, in the scratch memory of the whole.
  bool suits_bands = false;
};

extern const FilterMethod kGemmMethod;
extern const FilterMethod kDepthwiseMethod;
extern const FilterMethod kDotMethod;  // For one group.
// For one group and a 3x3 kernel without stride or dilation, on tiles of 2x2 or 4x4 outputs. A NaN or an infinity
// spreads over its tiles.
extern const FilterMethod kWinograd2Method;
extern const FilterMethod kWinograd4Method;

inline const FilterMethod& dense_method(const FilterShape& shape) {
  const bool depthwise = shape.groups > 1 && shape.group_inputs == 1 && shape.outputs == shape.groups;
  if (depthwise) return kDepthwiseMethod;
  return shape.groups == 1 && shape.outputs <= 3 && shape.depth() >= 24 * shape.outputs && shape.group_inputs >= 8
             ? kDotMethod
             : kGemmMethod;
}

}  // namespace pith::kernels
