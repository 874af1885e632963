#include "kernels/tensor/normalize.h"
#include "runtime/ops/op.h"

namespace pith::runtime {
namespace {

Status infer(Call& call) {
  const Shape& x = call.output().shape = call.input(0).shape;
  PITH_TRY(call.require(x.rank >= 1, "cannot normalize a scalar"));
  for (const Tensor* parameter : {call.optional(1), call.optional(2)}) {
    if (parameter != nullptr && conflict(parameter->shape, {x.back()})) {
      return call.fail("a scale or bias of shape {} does not fit an input of shape {}", {parameter->shape, x});
    }
  }
  return Status::kOk;
}

Status run(Call& call) {
  const auto& how = call.as<format::Normalize>();
  const Tensor& x = call.input(0);
  kernels::normalize(*call.machine,
                     {x.shape.back(), how.epsilon(), how.centered(), call.optional_floats(1), call.optional_floats(2)},
                     x.count() / x.shape.back(), x.as<float>(), call.output().as<float>());
  return Status::kOk;
}

}  // namespace

extern const Op kNormalizeOp = {.operands = {kFloat | kMayOverwrite, kFloat | kOptional, kFloat | kOptional},
                                .infer = infer,
                                .run = run,
                                .reach = first_input_reach};

}  // namespace pith::runtime
