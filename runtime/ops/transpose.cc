#include "runtime/ops/strided.h"

namespace pith::runtime {
namespace {

std::span<const int32_t> permutation_of(const Call& call) {
  return span_of(call.as<format::Transpose>().permutation());
}

int source_axis(const Call& call, int axis) {
  return permutation_of(call).empty() ? call.input(0).rank() - 1 - axis : permutation_of(call)[axis];
}

Status check(Call& call) {
  const auto permutation = permutation_of(call);
  if (permutation.size() > kMaxRank)
    return call.error->fail(Status::kUnsupported, "has {} axes, but the limit is {}", {permutation.size(), kMaxRank});
  for (int axis = 0; axis < std::ssize(permutation); ++axis) {
    PITH_TRY(call.require(std::ranges::count(permutation, axis) == 1,
                          "its permutation does not have axis {} exactly once", {axis}));
  }
  return Status::kOk;
}

Status infer(Call& call) {
  const Shape& x = call.input(0).shape;
  const auto axes = std::ssize(permutation_of(call));
  PITH_TRY(call.require(axes == 0 || axes == x.rank, "needs an input of rank {}, not {}", {axes, x}));
  Shape& result = call.output().shape = x;
  for (int axis = 0; axis < x.rank; ++axis) result[axis] = x[source_axis(call, axis)];
  return Status::kOk;
}

Status prepare(Call& call) {
  Shape strides;
  for (int axis = 0; axis < call.input(0).rank(); ++axis)
    strides.push_back(call.input(0).layout().stride(source_axis(call, axis)));
  plan_strided(call, 0, strides);
  return Status::kOk;
}

// The lines are those of the side that is channels-last.
std::optional<Reach> reach(const Call& call, size_t /*input*/, Lines output) {
  if (source_axis(call, 0) != 0) return {};
  if (source_axis(call, call.input(0).rank() - 1) == 1) return Reach{output, source_axis(call, 1)};
  int axis = 1;
  while (source_axis(call, axis) != 1) ++axis;
  return Reach{output, 1, axis};
}

}  // namespace

extern const Op kTransposeOp = {.operands = {kAnyType},
                                .traits = kMovesElements,
                                .state_bytes = sizeof(StridedSource),
                                .check = check,
                                .infer = infer,
                                .prepare = prepare,
                                .run = run_strided,
                                .reach = reach};

}  // namespace pith::runtime
