#include "kernels/integer/resize.h"
#include "runtime/ops/quantization.h"
#include "runtime/ops/resize.h"

namespace pith::runtime {

extern const Op kResizeOp;

namespace {

Call as_float(Call call) {
  call.attributes = call.as<format::IntegerResize>().resize();
  return call;
}

Status check(Call& call) {
  const auto& table = call.as<format::IntegerResize>();
  const format::Resize* resize = table.resize();
  PITH_TRY(call.require(resize != nullptr && is_valid(resize->interpolation()) && is_valid(resize->aspect_ratio()) &&
                            resize->interpolation() != format::Interpolation::Nearest &&
                            resize->coordinates() < format::Coordinates::CropAndResize,
                        "its mode is unknown"));
  PITH_TRY(check_quantization(call, table.x(), type_bit(call.input(0).type)));
  PITH_TRY(check_quantization(call, table.to(), kQuantized));
  call.output().type = quantization_of(table.to()).type;
  return Status::kOk;
}

Status infer(Call& call) {
  PITH_TRY(call.require(call.input(0).rank() >= 3, "cannot resize the pixels of {}", {call.input(0).shape}));
  Call inner = as_float(call);
  return kResizeOp.infer(inner);
}

Status prepare(Call& call) {
  const auto& table = call.as<format::IntegerResize>();
  const Shape& x = call.input(0).shape;
  const int down = x.rank - 3;
  ResizePlan plan;
  PITH_TRY(plan_resize(as_float(call), plan));
  for (int axis = 0; axis < x.rank; ++axis) {
    PITH_TRY(call.require(axis == down || axis == down + 1 || plan.axes[axis].output == x[axis],
                          "cannot resize axis {} of {}", {axis, x}));
  }
  call.kept<kernels::IntegerResize>() = {plan.method,
                                         x.count(0, down),
                                         plan.axes[down],
                                         plan.axes[down + 1],
                                         x.back(),
                                         quantization_of(table.x()),
                                         quantization_of(table.to())};
  call.scratch_bytes = kernels::integer_resize_scratch_bytes(*call.machine, call.kept<kernels::IntegerResize>());
  return Status::kOk;
}

Status run(Call& call) {
  kernels::resize_quantized(*call.machine, call.kept<kernels::IntegerResize>(), call.input(0).as<uint8_t>(),
                            call.output().as<uint8_t>(), call.scratch);
  return Status::kOk;
}

std::optional<Reach> reach(const Call& call, size_t input, Lines output) {
  return call.input(0).rank() == 4 ? resize_reach(as_float(call), input, output) : std::nullopt;
}

constexpr uint32_t kArgument = kOptional | kDecidesShape;

}  // namespace

extern const Op kIntegerResizeOp = {
    .operands = {kQuantized, kFloat | kArgument, kIndex | kArgument, kFloat | kArgument, kIndex | kArgument},
    .state_bytes = sizeof(kernels::IntegerResize),
    .check = check,
    .infer = infer,
    .prepare = prepare,
    .run = run,
    .reach = reach};

}  // namespace pith::runtime
