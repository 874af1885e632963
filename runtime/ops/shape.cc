#include "runtime/ops/op.h"

namespace pith::runtime {
namespace {

Status check(Call& call) {
  call.output().type = Element::kInt64;
  return Status::kOk;
}

Status infer(Call& call) {
  call.output().shape = {call.input(0).rank()};
  return Status::kOk;
}

Status run(Call& call) {
  std::ranges::copy(call.input(0).shape, call.output().as<int64_t>());
  return Status::kOk;
}

}  // namespace

extern const Op kShapeOp = {
    .operands = {kAnyType}, .traits = kReadsOnlyShape, .check = check, .infer = infer, .run = run};

}  // namespace pith::runtime
