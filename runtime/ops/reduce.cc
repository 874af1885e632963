#include "runtime/ops/axes.h"

namespace pith::runtime {
namespace {

#define PITH_KIND(name) static_assert(int(format::ReduceKind::name) == int(kernels::ReduceKind::k##name));
PITH_REDUCE_KINDS(PITH_KIND)
#undef PITH_KIND

// One pass for each run of neighbouring axes. All but the last leave their result in scratch memory.
struct Passes {
  std::array<kernels::AxisView, kMaxRank> views;
  size_t count;
};

Status check(Call& call) {
  const auto& how = call.as<format::Reduce>();
  const bool can_square = how.kind() <= format::ReduceKind::Mean && call.input(0).type == Element::kFloat32;
  PITH_TRY(call.require(is_valid(how.kind()), "its function is unknown"));
  return call.require(how.squares() ? can_square : call.optional(2) == nullptr, "cannot take squares or a centre");
}

Status reduced_axes(const Call& call, Shape& axes) {
  return read_axes(call, call.optional(1), call.input(0).rank(), call.input(0).rank(), axes);
}

Status infer(Call& call) {
  const Shape& x = call.input(0).shape;
  const bool keep = call.as<format::Reduce>().keep_dims();
  Shape& result = call.output().shape = {};
  Shape axes;
  const Status status = reduced_axes(call, axes);
  if (status == Status::kUndecided) {
    for (int64_t i = keep ? 0 : call.input(1).count(); i < x.rank; ++i) result.push_back(call.symbols->fresh());
    return Status::kOk;
  }
  PITH_TRY(status);
  for (int axis = 0; axis < x.rank; ++axis) {
    if (keep || !contains(axes, axis)) result.push_back(contains(axes, axis) ? 1 : x[axis]);
  }
  return Status::kOk;
}

Status prepare(Call& call) {
  const Shape& x = call.input(0).shape;
  Shape axes;
  PITH_TRY(reduced_axes(call, axes));
  Passes& passes = call.kept<Passes>() = {};
  call.scratch_bytes = 0;
  if (x.count() == 0) {
    // Every output is the identity, and a pass over some other axis would have nothing to read.
    passes.views[passes.count++] = {1, 0, call.output().count()};
    return Status::kOk;
  }
  int64_t outer = 1;
  for (int axis = 0; axis < x.rank;) {
    int end = axis;
    while (end < x.rank && (contains(axes, end) || x[end] == 1)) ++end;
    if (x.count(axis, end) != 1) passes.views[passes.count++] = {outer, x.count(axis, end), x.count(end, x.rank)};
    if (end < x.rank) outer *= x[end];
    axis = end + 1;
  }
  if (passes.count == 0) passes.views[passes.count++] = {1, 1, x.count()};
  const Tensor* centre = call.optional(2);
  PITH_TRY(call.require(centre == nullptr || (passes.count == 1 && centre->count() == call.output().count()),
                        "its centre does not fit its axes"));
  for (size_t i = 0; i + 1 < passes.count; ++i) {
    call.scratch_bytes +=
        kernels::padded_bytes<std::byte>(passes.views[i].outer * passes.views[i].inner * call.input(0).element_bytes());
  }
  return Status::kOk;
}

Status run(Call& call) {
  const auto& passes = call.kept<Passes>();
  const Tensor& x = call.input(0);
  const auto kind = static_cast<kernels::ReduceKind>(call.as<format::Reduce>().kind());
  std::byte* scratch = call.scratch;
  const void* from = x.data;
  for (size_t i = 0; i < passes.count; ++i) {
    const kernels::AxisView view = passes.views[i];
    void* to = i + 1 == passes.count ? call.output().data
                                     : kernels::take<std::byte>(scratch, view.outer * view.inner * x.element_bytes());
    if (i == 0 && view.length > 0 && call.as<format::Reduce>().squares()) {
      kernels::reduce_squares(*call.machine, kind, view, x.as<float>(), call.optional_floats(2),
                              static_cast<float*>(to));
    } else {
      kernels::reduce(*call.machine, kind, x.type, view, from, to);
    }
    from = to;
  }
  return Status::kOk;
}

}  // namespace

extern const Op kReduceOp = {.operands = {kNumber, kIndex | kOptional | kDecidesShape, kFloat | kOptional},
                             .state_bytes = sizeof(Passes),
                             .check = check,
                             .infer = infer,
                             .prepare = prepare,
                             .run = run};

}  // namespace pith::runtime
