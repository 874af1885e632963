#include "runtime/ops/resize.h"

#include <cmath>
#include <cstring>

#include "runtime/ops/axes.h"

namespace pith::runtime {
namespace {

enum Input : uint8_t { kX, kScales, kSizes, kRegion, kAxes };

using Axes = std::array<kernels::ResizedAxis, kMaxRank>;

bool crops(const format::Resize& resize) { return resize.coordinates() == format::Coordinates::CropAndResize; }

Status check(Call& call) {
  const auto& resize = call.as<format::Resize>();
  PITH_TRY(call.require(is_valid(resize.interpolation()) && is_valid(resize.coordinates()) &&
                            is_valid(resize.rounding()) && is_valid(resize.aspect_ratio()),
                        "its mode is unknown"));
  const bool only_copies = resize.interpolation() == format::Interpolation::Nearest && !crops(resize);
  if (only_copies || call.input(kX).type == Element::kFloat32) return Status::kOk;
  return call.error->fail(Status::kUnsupported, "cannot interpolate {}", {call.input(kX).type});
}

const Tensor* unless_empty(const Tensor* tensor) { return tensor != nullptr && tensor->count() > 0 ? tensor : nullptr; }

Dim to_size(float size) { return size < static_cast<float>(kMaxElements) ? static_cast<Dim>(size) : kMaxElements + 1; }

Status apply_scales(const Call& call, const Tensor& scales, const Shape& axes, Axes& plan) {
  for (int i = 0; i < axes.rank; ++i) {
    kernels::ResizedAxis& axis = plan[axes[i]];
    if (scales.data != nullptr) axis.scale = scales.as<float>()[i];
    PITH_TRY(call.require(axis.scale > 0 && std::isfinite(axis.scale), "scale {} is not a positive number", {i}));
    if (scales.data == nullptr || (!is_known(axis.input) && axis.scale != 1)) {
      axis.output = call.symbols->fresh();
    } else if (axis.scale != 1) {
      axis.output = to_size(static_cast<float>(axis.input) * axis.scale);
    }
  }
  return Status::kOk;
}

Status apply_sizes(const Call& call, const Tensor& sizes, const Shape& axes, Axes& plan) {
  const format::AspectRatio policy = call.as<format::Resize>().aspect_ratio();
  bool all_known = true;
  float common = 0;
  for (int i = 0; i < axes.rank; ++i) {
    kernels::ResizedAxis& axis = plan[axes[i]];
    const int64_t size = sizes.as<int64_t>()[i];
    PITH_TRY(call.require(size >= 0 || !call.knows(size), "cannot resize to {}", {size}));
    axis.output = call.size_from(size);
    all_known = all_known && is_known(axis.input) && is_known(axis.output);
    if (axis.input != 0) axis.scale = static_cast<float>(axis.output) / static_cast<float>(axis.input);
    if (i == 0 || (policy == format::AspectRatio::NotLarger) == (axis.scale < common)) common = axis.scale;
  }
  for (int i = 0; policy != format::AspectRatio::Stretch && i < axes.rank; ++i) {
    kernels::ResizedAxis& axis = plan[axes[i]];
    axis.scale = common;
    axis.output = all_known ? to_size(std::round(common * static_cast<float>(axis.input))) : call.symbols->fresh();
  }
  return Status::kOk;
}

Status plan_axes(const Call& call, Axes& plan) {
  const Shape& x = call.input(kX).shape;
  const Tensor* scales = unless_empty(call.optional(kScales));
  const Tensor* sizes = unless_empty(call.optional(kSizes));
  Shape axes;
  PITH_TRY(read_axes(call, call.optional(kAxes), x.rank, x.rank, axes));
  PITH_TRY(call.require((scales == nullptr) != (sizes == nullptr), "needs either scales or sizes"));
  const int64_t given = (scales != nullptr ? scales : sizes)->count();
  PITH_TRY(call.require(given == axes.rank, "has {} scales or sizes for {} axes", {given, axes.rank}));
  for (int axis = 0; axis < x.rank; ++axis) plan[axis] = {x[axis], x[axis], 1};
  PITH_TRY(scales != nullptr ? apply_scales(call, *scales, axes, plan) : apply_sizes(call, *sizes, axes, plan));

  const Tensor* region = unless_empty(call.optional(kRegion));
  if (region == nullptr || region->data == nullptr || !crops(call.as<format::Resize>())) return Status::kOk;
  PITH_TRY(call.require(region->count() == int64_t{2} * axes.rank, "its region has {} numbers for {} axes",
                        {region->count(), axes.rank}));
  for (int i = 0; i < axes.rank; ++i) {
    plan[axes[i]].crop_start = region->as<float>()[i];
    plan[axes[i]].crop_end = region->as<float>()[axes.rank + i];
  }
  return Status::kOk;
}

Status infer(Call& call) {
  Axes plan;
  PITH_TRY(plan_axes(call, plan));
  Shape& result = call.output().shape = call.input(kX).shape;
  for (int axis = 0; axis < result.rank; ++axis) {
    PITH_TRY(call.require(result[axis] != 0 || plan[axis].output <= 0, "cannot enlarge the empty axis {}", {axis}));
    result[axis] = plan[axis].output;
  }
  return Status::kOk;
}

kernels::ResizeMethod method_of(const format::Resize& resize) {
  return {static_cast<kernels::Interpolation>(resize.interpolation()),
          static_cast<kernels::Coordinates>(resize.coordinates()),
          static_cast<kernels::Rounding>(resize.rounding()),
          resize.antialias(),
          resize.exclude_outside(),
          resize.cubic_a(),
          resize.extrapolation()};
}

// Calls visit(axis, outer, inner, is_last) for each axis that changes. The innermost goes first, so that the pass
// over the most data has the longest rows.
template <typename Visit>
void for_passes(const Call& call, const Visit& visit) {
  const Axes& plan = call.kept<Axes>();
  // As in ONNX Runtime, an axis with a scale of 1 is not even cropped.
  const auto changes = [](const kernels::ResizedAxis& axis) { return !axis.stays(); };
  for (int axis = call.input(kX).rank() - 1; axis >= 0; --axis) {
    if (!changes(plan[axis])) continue;
    visit(plan[axis], call.input(kX).shape.count(0, axis), call.output().shape.stride(axis),
          std::none_of(plan.begin(), plan.begin() + axis, changes));
  }
}

Status prepare(Call& call) {
  ResizePlan plan;
  PITH_TRY(plan_resize(call, plan));
  call.kept<Axes>() = plan.axes;
  call.scratch_bytes = 0;
  for_passes(call, [&](const kernels::ResizedAxis& axis, int64_t outer, int64_t inner, bool is_last) {
    call.scratch_bytes += kernels::resize_scratch_bytes(method_of(call.as<format::Resize>()), axis, outer, inner,
                                                        call.machine->threads->count());
    const int64_t elements = capped_product(outer, axis.output * inner);
    if (!is_last) call.scratch_bytes += kernels::padded_bytes<std::byte>(elements * call.output().element_bytes());
  });
  return Status::kOk;
}

Status run(Call& call) {
  const Tensor& y = call.output();
  const void* from = call.input(kX).data;
  std::byte* scratch = call.scratch;
  for_passes(call, [&](const kernels::ResizedAxis& axis, int64_t outer, int64_t inner, bool is_last) {
    void* to = is_last ? y.data : kernels::take<std::byte>(scratch, outer * axis.output * inner * y.element_bytes());
    kernels::resize_axis(*call.machine, method_of(call.as<format::Resize>()), axis, outer, inner, y.element_bytes(),
                         from, to, scratch);
    from = to;
  });
  if (from != y.data) std::memcpy(y.data, from, static_cast<size_t>(y.bytes()));
  return Status::kOk;
}

constexpr uint32_t kArgument = kOptional | kDecidesShape;

}  // namespace

Status plan_resize(const Call& call, ResizePlan& plan) {
  plan.method = method_of(call.as<format::Resize>());
  Call whole = call.portion != nullptr ? call.portion->whole : call;
  whole.attributes = call.attributes;
  PITH_TRY(plan_axes(whole, plan.axes));
  // As in ONNX Runtime, a Resize that changes no size is a copy.
  for (int axis = 0; whole.input(kX).shape == whole.output().shape && axis < kMaxRank; ++axis)
    plan.axes[axis].scale = 1;
  if (call.portion == nullptr) return Status::kOk;
  plan.axes[0] = {1, 1, 1};
  plan.axes[1] =
      kernels::resized_part(plan.method, plan.axes[1], call.portion->lines.begin, call.portion->lines.count());
  return Status::kOk;
}

std::optional<Reach> resize_reach(const Call& call, size_t input, Lines output) {
  ResizePlan plan;
  if (crops(call.as<format::Resize>()) || plan_resize(call, plan) != Status::kOk || !plan.axes[0].stays()) return {};
  const kernels::ResizedAxis part = kernels::resized_part(plan.method, plan.axes[1], output.begin, output.count());
  return first_input_reach(call, input, {part.first_input, part.first_input + part.input});
}

extern const Op kResizeOp = {
    .operands = {kAnyType, kFloat | kArgument, kIndex | kArgument, kFloat | kArgument, kIndex | kArgument},
    .state_bytes = sizeof(Axes),
    .check = check,
    .infer = infer,
    .prepare = prepare,
    .run = run,
    .reach = resize_reach};

}  // namespace pith::runtime
