#include "kernels/tensor/non_zero.h"
#include "runtime/ops/op.h"

namespace pith::runtime {
namespace {

Status check(Call& call) {
  call.output().type = Element::kInt64;
  return Status::kOk;
}

Status infer(Call& call) {
  call.output().shape = {call.symbols->fresh(), call.input(0).rank()};
  return Status::kOk;
}

Status run(Call& call) {
  const Tensor& x = call.input(0);
  PITH_TRY(call.size_output(0, {kernels::count_true(x.count(), x.as<uint8_t>()), x.rank()}));
  if (call.output().count() > 0)
    kernels::list_true({x.shape.begin(), x.shape.end()}, x.as<uint8_t>(), call.output().as<int64_t>());
  return Status::kOk;
}

}  // namespace

extern const Op kNonZeroOp = {
    .operands = {type_bit(Element::kBool)}, .traits = kSizesItself, .check = check, .infer = infer, .run = run};

}  // namespace pith::runtime
