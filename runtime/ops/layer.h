// What Conv, ConvTranspose and Linear share. Their inputs are x, weights, an optional bias and an optional residual.
#pragma once

#include "kernels/dense/filter.h"
#include "runtime/ops/op.h"

namespace pith::runtime {

inline constexpr std::array<uint32_t, 8> kLayerOperands = {kFloat, kFloat, kFloat | kOptional, kFloat | kOptional};

// The spatial sizes of the weights, once check_weights() has accepted them.
inline Shape kernel_of(const Call& call) { return call.input(1).shape.slice(1, call.input(1).rank() - 1); }

// The weights have from `least_rank` to `most_rank` axes, and agree with the bias and the groups.
Status check_weights(const Call& call, int least_rank, int most_rank, int groups);

// Given the output's other sizes, sets its channels. Checks the input's channels and the residual.
Status infer_channels(const Call& call, int groups);

kernels::FilterShape filter_shape(const Call& call, int groups);

// Each checks the weights and gives the layer's window. Unless `sized`, that has only kernels, strides and dilations.
Status convolution_window(const Call& call, bool sized, kernels::Window& window);
Status transposed_window(const Call& call, bool sized, kernels::Window& window);
Status linear_window(const Call& call, bool sized, kernels::Window& window);

// Such a window with the sizes that the layer is likely to have.
kernels::Window usual_window(const Call& call, const Loading& loading, const kernels::Window& window);
// Sets what the pruned method needs to know of weights that the file has as blocks.
void count_blocks(const Loading& loading, const float* weights, kernels::FilterShape& shape);

// At load time.
bool has_constant_weights(const Call& call);

// The three later steps of an ordinary layer. Weights that load_layer() did not pack are packed at each run.
// The window that it takes has the layer's strides and dilations, but no sizes.
Status load_layer(Call& call, Loading& loading, int groups, const kernels::Window& window);
void prepare_layer(Call& call, int groups, const kernels::Window& window);
void run_layer(const Call& call, const format::Unary* activation);
bool layer_bands(const Call& call, Bands& bands);
void run_layer_band(const Call& call, const format::Unary* activation, const Band& band);

// For an op with one way to pack its weights and bias, its second and third inputs: at load if they are constants, and
// otherwise at each run.
struct Packing {
  int64_t (*floats)(const Call&);
  void (*pack)(const Call&, float* packed);

  Status load(const Call& call, Loading& loading) const;
  [[nodiscard]] int64_t scratch_bytes(const Call& call) const {
    return call.packed != nullptr ? 0 : kernels::padded_bytes<float>(floats(call));
  }
  const float* weights(const Call& call, std::byte*& scratch) const;
};

struct LayerState {
  kernels::FilterShape shape;
  kernels::Window window;
  const kernels::FilterMethod* method = nullptr;
  const float* weights = nullptr;  // Null if they are packed at each run.
};

}  // namespace pith::runtime
