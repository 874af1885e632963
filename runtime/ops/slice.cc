#include "runtime/ops/axes.h"
#include "runtime/ops/strided.h"

namespace pith::runtime {
namespace {

enum Input : uint8_t { kX, kStarts, kEnds, kAxes, kSteps };

struct Cut {
  int64_t start = 0;
  int64_t step = 1;
  Dim size = 0;
};

Cut cut(const Call& call, Dim size, int64_t start, int64_t end, int64_t step) {
  if (!is_known(size) || !call.knows(start) || !call.knows(end) || !call.knows(step)) {
    return {0, 1, start == 0 && step == 1 && (end >= kMaxElements || end == size) ? size : call.symbols->fresh()};
  }
  if (size == 0) return {};
  step = std::clamp(step, -size, size);
  if (start < 0) start += size;
  if (end < 0) end += size;
  if (step > 0) {
    start = std::clamp<int64_t>(start, 0, size);
    return {start, step, kernels::divide_up(std::clamp(end, start, size) - start, step)};
  }
  start = std::clamp<int64_t>(start, 0, size - 1);
  return {start, step, kernels::divide_up(start - std::clamp<int64_t>(end, -1, start), -step)};
}

Status find_cuts(const Call& call, std::array<Cut, kMaxRank>& cuts) {
  const Shape& x = call.input(kX).shape;
  const int64_t count = call.input(kStarts).count();
  for (const Input list : {kEnds, kAxes, kSteps}) {
    PITH_TRY(call.require(call.optional(list) == nullptr || call.input(list).count() == count,
                          "its starts, ends, axes and steps differ in length"));
  }
  Shape axes;
  const Status status = read_axes(call, call.optional(kAxes), x.rank, count, axes);
  for (int axis = 0; axis < x.rank; ++axis)
    cuts[axis].size = status == Status::kUndecided ? call.symbols->fresh() : x[axis];
  if (status != Status::kOk) return status == Status::kUndecided ? Status::kOk : status;
  for (int i = 0; i < axes.rank; ++i) {
    const int64_t step = call.optional(kSteps) != nullptr ? call.input(kSteps).as<int64_t>()[i] : 1;
    PITH_TRY(call.require(step != 0, "a step cannot be zero"));
    cuts[axes[i]] =
        cut(call, x[axes[i]], call.input(kStarts).as<int64_t>()[i], call.input(kEnds).as<int64_t>()[i], step);
  }
  return Status::kOk;
}

Status infer(Call& call) {
  std::array<Cut, kMaxRank> cuts;
  PITH_TRY(find_cuts(call, cuts));
  Shape& result = call.output().shape = call.input(kX).shape;
  for (int axis = 0; axis < result.rank; ++axis) result[axis] = cuts[axis].size;
  return Status::kOk;
}

Status prepare(Call& call) {
  const Shape& x = call.input(kX).shape;
  std::array<Cut, kMaxRank> cuts;
  PITH_TRY(find_cuts(call.portion != nullptr ? call.portion->whole : call, cuts));
  if (call.portion != nullptr) cuts[1].start = 0;
  int64_t start = 0;
  Shape strides;
  for (int axis = 0; axis < x.rank; ++axis) {
    start += cuts[axis].start * x.stride(axis);
    strides.push_back(cuts[axis].step * x.stride(axis));
  }
  plan_strided(call, start, strides);
  return Status::kOk;
}

std::optional<Reach> reach(const Call& call, size_t input, Lines output) {
  std::array<Cut, kMaxRank> cuts;
  if (find_cuts(call, cuts) != Status::kOk || cuts[0].size != call.input(kX).shape[0] || cuts[0].step != 1 ||
      cuts[1].step < 1)
    return {};
  const Cut& down = cuts[1];
  return first_input_reach(call, input,
                           {down.start + output.begin * down.step, down.start + (output.end - 1) * down.step + 1});
}

Stretch stretch(const Call& call) {
  std::array<Cut, kMaxRank> cuts;
  if (find_cuts(call, cuts) != Status::kOk) return {};
  Stretch found;
  for (int axis = 0; axis < call.input(kX).rank(); ++axis) {
    if (cuts[axis].size > 1 && cuts[axis].step != 1) return {};
    if (cuts[axis].size == call.input(kX).shape[axis]) continue;
    if (found.axis >= 0) return {};
    found = {axis, cuts[axis].start};
  }
  return found;
}

Status run(Call& call) {
  const Tensor& x = call.input(kX);
  const bool is_view = call.output().data == x.as<std::byte>() + call.kept<StridedSource>().start * x.element_bytes();
  return is_view ? Status::kOk : run_strided(call);
}

constexpr uint32_t kList = kIndex | kDecidesShape;

}  // namespace

extern const Op kSliceOp = {.operands = {kAnyType, kList, kList, kList | kOptional, kList | kOptional},
                            .traits = kMovesElements,
                            .state_bytes = sizeof(StridedSource),
                            .infer = infer,
                            .prepare = prepare,
                            .run = run,
                            .reach = reach,
                            .stretch = stretch};

}  // namespace pith::runtime
