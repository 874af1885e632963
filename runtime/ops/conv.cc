#include "runtime/ops/activation.h"
#include "runtime/ops/layer.h"
#include "runtime/ops/window.h"

namespace pith::runtime {
namespace {

Status check(Call& call) {
  const auto& conv = call.as<format::Conv>();
  PITH_TRY(call.require(conv.groups() >= 1, "cannot have {} groups", {conv.groups()}));
  PITH_TRY(check_window(call, conv.window()));
  return check_activation(call, conv.activation());
}

Status infer(Call& call) {
  const auto& conv = call.as<format::Conv>();
  PITH_TRY(check_weights(call, 3, 5, conv.groups()));
  PITH_TRY(infer_sliding(call, *conv.window(), kernel_of(call), false, call.output().shape));
  return infer_channels(call, conv.groups());
}

constexpr LayerKind kKind = {describe_conv, float_methods};

}  // namespace

Status describe_conv(const Call& call, bool sized, kernels::Layer& layer) {
  const auto& conv = call.as<format::Conv>();
  PITH_TRY(check_weights(call, 3, 5, conv.groups()));
  const Shape kernel = kernel_of(call);
  PITH_TRY(check_window_rank(call, *conv.window(), kernel));
  layer = {filter_shape(call, conv.groups()), {}, activation_of(conv.activation())};
  if (sized) layer.window = resolve_sliding(call, *conv.window(), kernel).window;
  for (int axis = 0; !sized && axis < kernel.rank; ++axis) {
    const WindowRule rule(*conv.window(), kernel, axis);
    layer.window.axes[3 - kernel.rank + axis] = {1, 1, rule.kernel, rule.stride, rule.dilation};
  }
  return Status::kOk;
}

extern const Op kConvOp = {.operands = kLayerOperands,
                           .state_bytes = sizeof(LayerState),
                           .check = check,
                           .infer = infer,
                           .load = [](Call& call, Loading& loading) { return load_layer(call, loading, kKind); },
                           .prepare = [](Call& call) { return prepare_layer(call, kKind); },
                           .run = run_float_layer,
                           .bands = layer_bands,
                           .run_band = run_float_band,
                           .reach = layer_reach,
                           .reads_parts = layer_reads_parts,
                           .layouts = layer_layouts};

}  // namespace pith::runtime
