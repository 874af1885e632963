#include "kernels/tensor/accumulate.h"
#include "runtime/ops/axes.h"

namespace pith::runtime {
namespace {

Status run(Call& call) {
  const auto& how = call.as<format::Accumulate>();
  const Tensor& x = call.input(0);
  int axis = 0;
  PITH_TRY(call.require(call.input(1).count() == 1, "its axis must be a single number"));
  PITH_TRY(resolve_axis(call, call.input(1).integers()[0], x.rank(), axis));
  kernels::accumulate({how.product(), how.exclusive(), how.reverse()}, x.type, view_along(x.shape, axis), x.data,
                      call.output().data);
  return Status::kOk;
}

}  // namespace

extern const Op kAccumulateOp = {.operands = {kNumber, kIndex}, .run = run};

}  // namespace pith::runtime
