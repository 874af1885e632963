#include "kernels/tensor/extremes.h"
#include "runtime/ops/axes.h"

namespace pith::runtime {
namespace {

Status check(Call& call) {
  call.output().type = Element::kInt64;
  return Status::kOk;
}

Status infer(Call& call) {
  Shape& result = call.output().shape = call.input(0).shape;
  int axis = 0;
  PITH_TRY(resolve_axis(call, call.as<format::ArgExtreme>().axis(), result.rank, axis));
  PITH_TRY(call.require(result[axis] != 0, "axis {} of {} has no elements to choose from", {axis, result}));
  result[axis] = 1;
  return Status::kOk;
}

Status run(Call& call) {
  const auto& how = call.as<format::ArgExtreme>();
  const Tensor& x = call.input(0);
  kernels::arg_extreme(*call.machine, x.type, view_along(x.shape, positive_axis(how.axis(), x.rank())), how.largest(),
                       how.last_of_ties(), x.data, call.output().as<int64_t>());
  return Status::kOk;
}

}  // namespace

extern const Op kArgExtremeOp = {.operands = {kNumber}, .check = check, .infer = infer, .run = run};

}  // namespace pith::runtime
