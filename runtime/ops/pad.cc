#include "kernels/tensor/pad.h"
#include "runtime/ops/axes.h"

namespace pith::runtime {
namespace {

enum Input : uint8_t { kX, kPads, kValue, kAxes };

using Axes = std::array<kernels::PaddedAxis, kMaxRank>;

Status check(Call& call) { return call.require(is_valid(call.as<format::Pad>().mode()), "its mode is unknown"); }

Status plan_axes(const Call& call, Axes& plan) {
  const Shape& x = call.input(kX).shape;
  const auto pads = call.input(kPads).integers();
  Shape axes;
  PITH_TRY(read_axes(call, call.optional(kAxes), x.rank, x.rank, axes));
  PITH_TRY(
      call.require(std::ssize(pads) == int64_t{2} * axes.rank, "has {} pads for {} axes", {pads.size(), axes.rank}));
  for (const int64_t pad : pads) {
    PITH_TRY(
        call.require(!call.knows(pad) || (pad >= -kMaxElements && pad <= kMaxElements), "cannot pad by {}", {pad}));
  }
  for (int axis = 0; axis < x.rank; ++axis) plan[axis] = {x[axis], 0, 0};
  for (int i = 0; i < axes.rank; ++i) plan[axes[i]] = {x[axes[i]], pads[i], pads[axes.rank + i]};
  return Status::kOk;
}

Status infer(Call& call) {
  Axes plan;
  PITH_TRY(plan_axes(call, plan));
  const Tensor* value = call.optional(kValue);
  PITH_TRY(call.require(value == nullptr || !value->shape.is_static() || value->count() <= 1,
                        "needs a single value to pad with"));
  Shape& result = call.output().shape = call.input(kX).shape;
  for (int axis = 0; axis < result.rank; ++axis) {
    const auto [input, before, after] = plan[axis];
    if (!call.knows(before) || !call.knows(after)) {
      result[axis] = call.symbols->fresh();
      continue;
    }
    if (is_known(input)) {
      const int64_t kept = input + std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0);
      const bool needs_source = call.as<format::Pad>().mode() != format::PadMode::Constant && (before > 0 || after > 0);
      if (plan[axis].output() < 0 || (needs_source && kept < 1)) {
        return call.fail("cannot pad axis {} of {} by {} and {}", {axis, call.input(kX).shape, before, after});
      }
    }
    result[axis] = call.scaled(input, before + after);
  }
  return Status::kOk;
}

// At least one, even for lines that are all padding.
Lines lines_under(const kernels::PaddedAxis& down, Lines output) {
  return {std::clamp<int64_t>(output.begin - down.before, 0, down.input - 1),
          std::clamp<int64_t>(output.end - down.before, 1, down.input)};
}

Status prepare(Call& call) {
  auto& plan = call.kept<Axes>();
  PITH_TRY(plan_axes(call, plan));
  if (call.portion == nullptr) return Status::kOk;
  const kernels::PaddedAxis& down = call.portion->whole.kept<Axes>()[1];
  plan[1].before = down.before + lines_under(down, call.portion->lines).begin - call.portion->lines.begin;
  plan[1].after = call.portion->lines.count() - plan[1].input - plan[1].before;
  return Status::kOk;
}

std::optional<Reach> reach(const Call& call, size_t input, Lines output) {
  const auto& plan = call.kept<Axes>();
  const bool has_lines = plan[1].before != 0 || plan[1].after != 0;
  if (plan[0].before != 0 || plan[0].after != 0 ||
      (has_lines && call.as<format::Pad>().mode() != format::PadMode::Constant))
    return {};
  return first_input_reach(call, input, lines_under(plan[1], output));
}

Status run(Call& call) {
  const Tensor& x = call.input(kX);
  const Tensor* value = call.optional(kValue);
  const uint64_t zero = 0;
  kernels::pad(static_cast<kernels::PadMode>(call.as<format::Pad>().mode()),
               std::span(call.kept<Axes>()).first(x.rank()), x.element_bytes(),
               value != nullptr && value->count() == 1 ? value->data : &zero, x.data, call.output().data);
  return Status::kOk;
}

}  // namespace

extern const Op kPadOp = {.operands = {kAnyType, kIndex | kDecidesShape, kAnyType | kLikeFirst | kOptional,
                                       kIndex | kDecidesShape | kOptional},
                          .state_bytes = sizeof(Axes),
                          .check = check,
                          .infer = infer,
                          .prepare = prepare,
                          .run = run,
                          .reach = reach};

}  // namespace pith::runtime
