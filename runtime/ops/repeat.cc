// Expand and Tile.
#include "runtime/ops/axes.h"
#include "runtime/ops/strided.h"

namespace pith::runtime {
namespace {

Status infer_expand(Call& call) {
  Shape sizes;
  PITH_TRY(read_sizes(call, call.input(1), sizes));
  return broadcast(call, call.input(0).shape, sizes, call.output().shape);
}

Status prepare_expand(Call& call) {
  const Shape& result = call.output().shape;
  call.kept<StridedSource>() = {0, broadcast_walk<2>({&call.input(0).shape, &result}, result, {1, 1})};
  return Status::kOk;
}

Status infer_tile(Call& call) {
  Shape repeats;
  PITH_TRY(read_sizes(call, call.input(1), repeats));
  Shape& result = call.output().shape = call.input(0).shape;
  PITH_TRY(call.require(repeats.rank == result.rank, "cannot repeat {} by {}", {result, repeats}));
  for (int axis = 0; axis < result.rank; ++axis) result[axis] = call.product(result[axis], repeats[axis]);
  return Status::kOk;
}

Status prepare_tile(Call& call) {
  const Shape& x = call.input(0).shape;
  const Shape& result = call.output().shape;
  StridedSource& source = call.kept<StridedSource>() = {};
  for (int axis = x.rank - 1; axis >= 0; --axis) {
    source.walk.add_outer(x[axis], {x.stride(axis), result.stride(axis)});
    source.walk.add_outer(result[axis] / x[axis], {0, x[axis] * result.stride(axis)});
  }
  return Status::kOk;
}

}  // namespace

extern const Op kExpandOp = {.operands = {kAnyType, kIndex | kDecidesShape},
                             .traits = kMovesElements,
                             .state_bytes = sizeof(StridedSource),
                             .infer = infer_expand,
                             .prepare = prepare_expand,
                             .run = run_strided};
extern const Op kTileOp = {.operands = {kAnyType, kIndex | kDecidesShape},
                           .traits = kMovesElements,
                           .state_bytes = sizeof(StridedSource),
                           .infer = infer_tile,
                           .prepare = prepare_tile,
                           .run = run_strided};

}  // namespace pith::runtime
