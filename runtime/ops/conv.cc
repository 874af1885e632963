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

Status load(Call& call, Loading& loading) {
  if (!has_constant_weights(call)) return Status::kOk;
  kernels::Window window;
  PITH_TRY(convolution_window(call, false, window));
  return load_layer(call, loading, call.as<format::Conv>().groups(), window);
}

Status prepare(Call& call) {
  const auto& conv = call.as<format::Conv>();
  prepare_layer(call, conv.groups(), resolve_sliding(call, *conv.window(), kernel_of(call)).window);
  return Status::kOk;
}

Status run(Call& call) {
  run_layer(call, call.as<format::Conv>().activation());
  return Status::kOk;
}

void run_band(const Call& call, const Band& band) { run_layer_band(call, call.as<format::Conv>().activation(), band); }

}  // namespace

Status convolution_window(const Call& call, bool sized, kernels::Window& window) {
  const auto& conv = call.as<format::Conv>();
  PITH_TRY(check_weights(call, 3, 5, conv.groups()));
  const Shape kernel = kernel_of(call);
  PITH_TRY(check_window_rank(call, *conv.window(), kernel));
  if (sized) window = resolve_sliding(call, *conv.window(), kernel).window;
  for (int axis = 0; !sized && axis < kernel.rank; ++axis) {
    const WindowRule rule(*conv.window(), kernel, axis);
    window.axes[3 - kernel.rank + axis] = {1, 1, rule.kernel, rule.stride, rule.dilation};
  }
  return Status::kOk;
}

extern const Op kConvOp = {.operands = kLayerOperands,
                           .state_bytes = sizeof(LayerState),
                           .check = check,
                           .infer = infer,
                           .load = load,
                           .prepare = prepare,
                           .run = run,
                           .bands = layer_bands,
                           .run_band = run_band};

}  // namespace pith::runtime
