// A layer is a convolution or a fully connected product, with its weights. A method is one way to run one. Float,
// integer and pruned methods all have this one form, and runtime/plan/methods.cc lists them.
#pragma once

#include <array>
#include <span>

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
  // For pruned weights: the outputs in a block, the blocks that are not all zero, and their steps (pruned/bundles.h).
  int64_t block_rows = 1;
  int64_t blocks = 0;
  int64_t steps = 0;

  [[nodiscard]] int64_t inputs() const { return groups * group_inputs; }
  [[nodiscard]] int64_t group_outputs() const { return outputs / groups; }
  [[nodiscard]] int64_t taps() const { return kernel[0] * kernel[1] * kernel[2]; }
  [[nodiscard]] int64_t depth() const { return taps() * group_inputs; }
  [[nodiscard]] bool is_depthwise() const { return groups > 1 && group_inputs == 1 && outputs == groups; }
  [[nodiscard]] bool has_few_outputs() const { return outputs <= 3 && groups == 1 && group_inputs > 0; }
  [[nodiscard]] bool is_one_long_row() const { return kernel[2] >= 3 && taps() == kernel[2]; }
};

// What only reading all of an integer layer's weights can tell. They count from their zero points.
struct WeightFacts {
  int64_t is_known = 0;         // The rest is zero otherwise, as for weights that are not constant.
  int64_t has_seven_bits = 0;   // As they are stored, none is beyond 64, so no pair of products can saturate.
  int64_t largest = 0;          // In magnitude.
  int64_t heaviest_output = 0;  // The most that an output's weights of one sign add up to.
  // The quads that clipping leaves over, for 16-bit sums of two products and of four. See integer/clipping.h.
  std::array<int64_t, 2> remainders = {};
  // The rest is found only on Arm. The first two are of the weights as int8, which flips an unsigned one's top bit.
  int32_t has_lowest = 0;       // One is -128.
  int32_t has_zero_points = 0;  // One is not 0.
  float largest_scale = 0;      // These two pass over outputs whose weights are all zero.
  float largest_bias = 0;       // Over its output's scale.

  // A cache file could have any.
  [[nodiscard]] bool is_sound(const FilterShape& shape) const {
    return std::ranges::all_of(remainders, [&](int64_t n) { return n >= 0 && n <= 2 * shape.outputs * shape.depth(); });
  }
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
  bool has_background = false;  // Much of its input may be the same from place to place. See background.h.
  WeightFacts facts;
  // 256 bytes that replace an integer layer's quantized results, the first for the lowest value. May be null.
  const uint8_t* table = nullptr;
  Quantization input;  // Of an integer layer, if that is constant. Otherwise float32.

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

struct NeighbourMap;

// Some of the channels of a float layer's input, as a tensor of their own.
struct InputPart {
  const float* data;
  int64_t channels;
  int64_t stride;  // From pixel to pixel.
  // For a pointwise layer: if there are any, it reads just these pixels of each image, which has `image_pixels`.
  std::span<const int64_t> list;
  int64_t image_pixels = 0;
};
using InputParts = std::span<const InputPart>;
inline constexpr size_t kMostInputParts = 16;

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
  const NeighbourMap* map = nullptr;  // Of a layer on voxels.
  InputParts parts;                   // If there are any, they take the place of the input.
  int64_t output_room = 0;  // Floats from pixel to pixel, if that is more than the outputs. There is then no residual.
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
            run.scratch,
            run.parts,
            std::max(run.output_room, run.layer.shape.outputs)};
  }

  // For a method that reads no more than one part.
  [[nodiscard]] InputPart only_input() const {
    return parts.empty() ? InputPart{input, shape.inputs(), shape.inputs()} : parts[0];
  }

  const Machine& machine;
  const FilterShape& shape;
  const Window& window;
  const float* packed;
  const float* input;
  Epilogue epilogue;
  float* output;
  std::byte* scratch;
  InputParts parts;
  int64_t output_stride;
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
  bool (*is_sound)(const Cpu& cpu, const Layer& layer, const std::byte* packed) = nullptr;
  // What apps are told in place of the name, where several methods go by one that they may compare.
  const char* family = nullptr;
  // Whether it can read its input in these parts, and so spare a Concat. They have no data yet.
  bool (*reads_parts)(const Cpu& cpu, const Layer& layer, InputParts parts) = nullptr;
  // It can take an output_room.
  bool writes_with_room = false;
  // Whether it is quicker on an even number of lines.
  bool (*pairs_lines)(const Cpu& cpu, const Window& window) = nullptr;
  // The method whose packed weights it reads, if not its own. The choice between the two then waits for the sizes.
  const Method* packs_as = nullptr;
  // Its packed weights depend on the layer's `input` and `output`.
  bool folds_quantization = false;
};

}  // namespace pith::kernels
