#include "kernels/tensor/coupling.h"

#include "runtime/ops/op.h"

namespace pith::runtime {
namespace {

int64_t classes_of(const Call& call) { return call.as<format::CouplePairs>().classes(); }

Status check(Call& call) { return call.require(classes_of(call) >= 2, "needs at least two classes"); }

Status infer(Call& call) {
  const Shape& x = call.input(0).shape;
  const int64_t classes = classes_of(call);
  PITH_TRY(call.require(x.rank == 2 && !conflict(x[1], classes * (classes - 1) / 2),
                        "{} does not hold the pairs of {} classes", {x, classes}));
  call.output().shape = {x[0], classes};
  return Status::kOk;
}

Status prepare(Call& call) {
  call.scratch_bytes = kernels::padded_bytes<float>(classes_of(call) * (classes_of(call) + 1));
  return Status::kOk;
}

Status run(Call& call) {
  const Shape& x = call.input(0).shape;
  for (int64_t row = 0; row < x[0]; ++row) {
    kernels::couple_pairs(*call.machine, classes_of(call), call.input(0).as<float>() + row * x[1],
                          call.output().as<float>() + row * classes_of(call), reinterpret_cast<float*>(call.scratch));
  }
  return Status::kOk;
}

}  // namespace

extern const Op kCouplePairsOp = {.operands = {kFloat}, .check = check, .infer = infer, .prepare = prepare, .run = run};

}  // namespace pith::runtime
