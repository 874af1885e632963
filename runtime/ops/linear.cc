#include "runtime/ops/activation.h"
#include "runtime/ops/layer.h"

namespace pith::runtime {
namespace {

Status check(Call& call) { return check_activation(call, call.as<format::Linear>().activation()); }

Status infer(Call& call) {
  PITH_TRY(check_weights(call, 2, 2, 1));
  PITH_TRY(call.require(call.input(0).rank() >= 1, "cannot multiply a scalar by a matrix"));
  call.output().shape = call.input(0).shape;
  return infer_channels(call, 1);
}

constexpr LayerKind kKind = {describe_linear, float_methods};

}  // namespace

Status describe_linear(const Call& call, bool sized, kernels::Layer& layer) {
  PITH_TRY(check_weights(call, 2, 2, 1));
  layer = {filter_shape(call, 1), {}, activation_of(call.as<format::Linear>().activation())};
  layer.narrow.rounds_input = call.as<format::Linear>().rounds_input();
  const Shape& input = call.input(0).shape;
  if (sized) layer.window.axes[2].input = layer.window.axes[2].output = input.count(0, input.rank - 1);
  return Status::kOk;
}

extern const Op kLinearOp = {.operands = kLayerOperands,
                             .state_bytes = sizeof(LayerState),
                             .check = check,
                             .infer = infer,
                             .load = [](Call& call, Loading& loading) { return load_layer(call, loading, kKind); },
                             .prepare = [](Call& call) { return prepare_layer(call, kKind); },
                             .run = run_float_layer,
                             .reach = layer_reach,
                             .reads_parts = layer_reads_parts,
                             .layouts = layer_layouts};

}  // namespace pith::runtime
