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

Status load(Call& call, Loading& loading) {
  if (!has_constant_weights(call)) return Status::kOk;
  PITH_TRY(check_weights(call, 2, 2, 1));
  return load_layer(call, loading, 1, {});
}

Status prepare(Call& call) {
  kernels::Window rows;
  PITH_TRY(linear_window(call, true, rows));
  prepare_layer(call, 1, rows);
  return Status::kOk;
}

Status run(Call& call) {
  run_layer(call, call.as<format::Linear>().activation());
  return Status::kOk;
}

}  // namespace

Status linear_window(const Call& call, bool sized, kernels::Window& window) {
  const Shape& input = call.input(0).shape;
  if (sized) window.axes[2].input = window.axes[2].output = input.count(0, input.rank - 1);
  return check_weights(call, 2, 2, 1);
}

extern const Op kLinearOp = {.operands = kLayerOperands,
                             .state_bytes = sizeof(LayerState),
                             .check = check,
                             .infer = infer,
                             .load = load,
                             .prepare = prepare,
                             .run = run};

}  // namespace pith::runtime
