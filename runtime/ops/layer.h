// What Conv, ConvTranspose, Linear and IntegerLayer share. Their inputs start with x, weights and an optional bias. A
// float layer's fourth is an optional residual.
#pragma once

#include "runtime/ops/layer_weights.h"
#include "runtime/plan/methods.h"

namespace pith::runtime {

inline constexpr std::array<uint32_t, 8> kLayerOperands = {kFloat, kFloat | kStaysStored, kFloat | kOptional,
                                                           kFloat | kOptional};

// The spatial sizes of the weights, once check_weights() has accepted them.
inline Shape kernel_of(const Call& call) { return call.input(1).shape.slice(1, call.input(1).rank() - 1); }

// The weights have from `least_rank` to `most_rank` axes, and agree with the bias and the groups.
Status check_weights(const Call& call, int least_rank, int most_rank, int groups);

// Given the output's other sizes, sets its channels. Checks the input's channels and the residual.
Status infer_channels(const Call& call, int groups);

kernels::FilterShape filter_shape(const Call& call, int groups);

// Each checks the weights and describes the layer. Unless `sized`, its window has only kernels, strides and dilations.
Status describe_conv(const Call& call, bool sized, kernels::Layer& layer);
Status describe_conv_transpose(const Call& call, bool sized, kernels::Layer& layer);
Status describe_linear(const Call& call, bool sized, kernels::Layer& layer);
Status describe_sparse_conv(const Call& call, bool sized, kernels::Layer& layer);

// The first input has a row for each input of the map. A map's shape does not tell, so this is checked at each run.
Status check_voxel_rows(const Call& call, const Tensor& map);

struct LayerKind {
  Status (*describe)(const Call& call, bool sized, kernels::Layer& layer);
  Methods (*methods)();
};

// The later steps of a layer's op. Weights that are not constant are packed at each run.
Status load_layer(Call& call, Loading& loading, const LayerKind& kind);
Status prepare_layer(Call& call, const LayerKind& kind);
Status run_float_layer(Call& call);
void run_layer(const Call& call, const kernels::Quantization& from, const float* residual,
               const kernels::NeighbourMap* map = nullptr);
std::optional<Reach> layer_reach(const Call& call, size_t input, Lines output);
bool layer_reads_parts(const Call& call, std::span<Tensor* const> parts);
uint32_t layer_layouts(const Call& call);
bool layer_bands(const Call& call, Bands& bands);
void run_float_band(const Call& call, const Band& band);
void run_layer_band(const Call& call, const Band& band, const kernels::Quantization& from, const float* residual);

struct LayerState {
  kernels::Layer layer;
  const kernels::Method* method = nullptr;
  const std::byte* packed = nullptr;  // Null if the weights are packed at each run.
};

}  // namespace pith::runtime
