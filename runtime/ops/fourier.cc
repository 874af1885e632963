#include "kernels/tensor/fourier.h"

#include "runtime/ops/op.h"

namespace pith::runtime {
namespace {

Dim length_of(const Call& call) { return call.input(0).shape[call.input(0).rank() - 2]; }

Status infer(Call& call) {
  const Shape& x = call.output().shape = call.input(0).shape;
  return call.require(x.rank >= 2 && !conflict(x.back(), 2), "a tensor of shape {} does not hold complex numbers", {x});
}

Status prepare(Call& call) {
  call.scratch_bytes = kernels::fourier_scratch_bytes(length_of(call));
  return Status::kOk;
}

Status run(Call& call) {
  kernels::fourier(*call.machine, call.input(0).count() / 2 / length_of(call), length_of(call),
                   call.as<format::Fourier>().inverse(), call.input(0).as<float>(), call.output().as<float>(),
                   call.scratch);
  return Status::kOk;
}

}  // namespace

extern const Op kFourierOp = {.operands = {kFloat | kMayOverwrite}, .infer = infer, .prepare = prepare, .run = run};

}  // namespace pith::runtime
