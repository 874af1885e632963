// A layer is a convolution or a fully connected product, with its weights. A method is one way to run one. Float,
// integer and pruned methods all have this one form, and runtime/plan/methods.cc lists them.
#pragma once

#include <array>

#include "kernels/base/epilogue.h"
#include "kernels/base/window.h"
#include "kernels/integer/quantization.h"
#include "kernels/narrow/matrix.h"

namespace pith::kernels {

// Weights are laid out [outputs, depth, height, width, group_inputs].
struct FilterShape {
  int64_t outputs = 0;
  int64_t group_inputs = 0;
  int64_t groups = 1;
  std::array<int64_t, 3> kernel = {1, 1, 1};
  // For pruned weights: the outputs in a block, and the blocks that are not all zero.
  int64_t block_rows = 1;
  int64_t blocks = 0;

  [[nodiscard]] int64_t inputs() const { return groups * group_inputs; }
  [[nodiscard]] int64_t group_outputs() const { return outputs / groups; }
  [[nodiscard]] int64_t taps() const { return kernel[0] * kernel[1] * kernel[2]; }
  [[nodiscard]] int64_t depth() const { return taps() * group_inputs; }
  [[nodiscard]] bool is_depthwise() const { return groups > 1 && group_inputs == 1 && outputs == groups; }
};

// How a float layer's weights are held, if not as float32.
struct NarrowForm {
  NarrowType type = NarrowType::kInt8;
  int64_t block_depth = 0;  // The steps of the depth that share a scale. Zero for float32 weights.
  bool has_zero_points = false;
};

// Packing reads only the window's kernels, strides and dilations.
struct Layer {
  FilterShape shape;
  Window window;
  Activation activation;
  Quantization output;  // An integer layer's may also be float32, or int32 for the plain sums.
  NarrowForm narrow;
  bool is_transposed = false;  // The window then maps inputs to outputs.
  bool allows_winograd = false;
  bool is_pruned = false;  // The shape's blocks are counted.
  bool forces_sparse = false;
  bool has_seven_bit_weights = false;  // That allows a quicker integer kernel on some CPUs.
  // 256 bytes that replace an integer layer's quantized results, the first for the lowest value. May be null.
  const uint8_t* table = nullptr;

  [[nodiscard]] Layer over(const Window& other) const {
    Layer layer = *this;
    layer.window = other;
    return layer;
  }
};

// What a method packs: `narrow` if it reads that, and otherwise `floats`.
struct Weights {
  const float* floats = nullptr;
  NarrowMatrix narrow;
  const float* bias = nullptr;  // May be null.
};

// One run of a layer. Tensors are channels-last, and the output is not empty.
struct LayerRun {
  const Machine& machine;
  const Layer& layer;
  const std::byte* packed;
  const void* input;
  Quantization from;      // Of an integer layer's input.
  const float* residual;  // Of a float layer, or null.
  void* output;
  std::byte* scratch;
};

// The same, as the float kernels read it.
struct Convolution {
  static Convolution of(const LayerRun& run) {
    return {run.machine,
            run.layer.shape,
            run.layer.window,
            reinterpret_cast<const float*>(run.packed),
            static_cast<const float*>(run.input),
            {run.layer.activation, run.residual},
            static_cast<float*>(run.output),
            run.scratch};
  }

  const Machine& machine;
  const FilterShape& shape;
  const Window& window;
  const float* packed;
  const float* input;
  Epilogue epilogue;
  float* output;
  std::byte* scratch;
};

struct Method {
  const char* name;
  // Whether it suits the layer, whatever the window's sizes.
  bool (*supports)(const Cpu& cpu, const Layer& layer);
  // In the units of costs.h.
  double (*cost)(const Cpu& cpu, const Layer& layer);
  int64_t (*packed_bytes)(const Cpu& cpu, const Layer& layer);
  // `packed` is aligned, and gets offsets but no pointers. Only a transposed layer has a workspace, of the weights'
  // size.
  void (*pack)(const Cpu& cpu, const Layer& layer, const Weights& weights, std::byte* workspace, std::byte* packed);
  int64_t (*scratch_bytes)(const Machine& machine, const Layer& layer);
  void (*run)(const LayerRun& run);

  bool reads_narrow = false;
  // It can run on a few lines of a window, whose input may be a ring, in the scratch memory of the whole.
  bool suits_bands = false;
  // If the packed weights hold indices: whether all are in range. A cache file could have any.
  bool (*is_sound)(const Layer& layer, const std::byte* packed) = nullptr;
};

}  // namespace pith::kernels
