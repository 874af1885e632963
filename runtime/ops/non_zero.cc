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
  const std::span flags(x.as<uint8_t>(), static_cast<size_t>(x.count()));
  PITH_TRY(call.size_output(0, {std::ssize(flags) - std::ranges::count(flags, 0), x.rank()}));
  auto* next = call.output().as<int64_t>();
  Shape position;
  for (const uint8_t flag : flags) {
    if (flag != 0) next = std::copy_n(position.begin(), x.rank(), next);
    for (int axis = x.rank() - 1; axis >= 0 && ++position[axis] == x.shape[axis]; --axis) position[axis] = 0;
  }
  return Status::kOk;
}

}  // namespace

extern const Op kNonZeroOp = {
    .operands = {type_bit(Element::kBool)}, .traits = kSizesItself, .check = check, .infer = infer, .run = run};

}  // namespace pith::runtime
