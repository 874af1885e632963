// The ops that change only a shape.
#include "runtime/ops/axes.h"

namespace pith::runtime {
namespace {

// The size for a -1, when some others are unknown. Unknowns that stand on both sides cancel.
Dim remaining_size(const Call& call, Shape source, Shape others) {
  for (int i = 0; i < others.rank; ++i) {
    const auto twin = std::find(source.begin(), source.end(), others[i]) - source.begin();
    if (!is_known(others[i]) && twin < source.rank) source[twin] = others[i] = 1;
  }
  if (!others.is_static() || !others.is_possible() || others.count() == 0) return call.symbols->fresh();
  Shape unknowns;
  int64_t known = 1;
  for (const Dim size : source) {
    if (is_known(size)) {
      known *= size;
    } else {
      unknowns.push_back(size);
    }
  }
  if (known % others.count() != 0) return call.symbols->fresh();
  return call.product(call.product(unknowns), known / others.count());
}

Status infer_reshape(Call& call) {
  const Shape& x = call.input(0).shape;
  PITH_TRY(require_rank_fits(call, call.input(1).count()));
  const Shape wanted(call.input(1).integers());
  Shape result = wanted;
  int inferred = -1;
  bool valid = true;
  for (int axis = 0; axis < wanted.rank; ++axis) {
    if (wanted[axis] == -1 && inferred < 0) {
      inferred = axis;
      result[axis] = 1;
    } else if (wanted[axis] == 0 && !call.as<format::Reshape>().allow_zero()) {
      valid = valid && axis < x.rank;
      result[axis] = x[axis];
    } else {
      valid = valid && (wanted[axis] >= 0 || !call.knows(wanted[axis]));
      result[axis] = call.size_from(wanted[axis]);
    }
  }
  if (!valid || !result.is_possible()) return call.fail("cannot view {} as {}", {x, wanted});

  if (!x.is_static() || !result.is_static()) {
    if (inferred >= 0) result[inferred] = remaining_size(call, x, result);
  } else if (inferred >= 0) {
    if (result.count() == 0 || x.count() % result.count() != 0)
      return call.fail("cannot view {} ({} elements) as {}", {x, x.count(), wanted});
    result[inferred] = x.count() / result.count();
  } else if (result.count() != x.count()) {
    return call.fail("cannot view {} ({} elements) as {} ({} elements)", {x, x.count(), result, result.count()});
  }
  call.output().shape = result;
  return Status::kOk;
}

Status infer_flatten(Call& call) {
  const Shape& x = call.input(0).shape;
  int axis = call.as<format::Flatten>().axis();
  if (axis != x.rank) PITH_TRY(resolve_axis(call, axis, x.rank, axis));
  call.output().shape = {call.product(x.slice(0, axis)), call.product(x.slice(axis, x.rank))};
  return Status::kOk;
}

Status infer_squeeze(Call& call) {
  const Shape& x = call.input(0).shape;
  const bool listed = call.optional(1) != nullptr && call.input(1).count() > 0;
  if (!listed && !x.is_static()) return Status::kUndecided;
  Shape axes;
  PITH_TRY(read_axes(call, call.optional(1), x.rank, 0, axes));
  Shape& result = call.output().shape = {};
  for (int axis = 0; axis < x.rank; ++axis) {
    if (listed ? !contains(axes, axis) : x[axis] != 1) {
      result.push_back(x[axis]);
    } else if (conflict(x[axis], 1)) {
      return call.fail("cannot squeeze axis {} of {}", {axis, x});
    }
  }
  return Status::kOk;
}

Status infer_unsqueeze(Call& call) {
  const Shape& x = call.input(0).shape;
  const int64_t rank = x.rank + call.input(1).count();
  PITH_TRY(require_rank_fits(call, rank));
  Shape axes;
  PITH_TRY(read_axes(call, &call.input(1), static_cast<int>(rank), 0, axes));
  Shape& result = call.output().shape = {};
  for (int axis = 0, next = 0; axis < rank; ++axis) result.push_back(contains(axes, axis) ? 1 : x[next++]);
  return Status::kOk;
}

constexpr uint32_t kTraits = kView | kMovesElements;

}  // namespace

extern const Op kReshapeOp = {
    .operands = {kAnyType, kIndex | kDecidesShape}, .traits = kTraits, .infer = infer_reshape};
extern const Op kFlattenOp = {.operands = {kAnyType}, .traits = kTraits, .infer = infer_flatten};
extern const Op kSqueezeOp = {
    .operands = {kAnyType, kIndex | kOptional | kDecidesShape}, .traits = kTraits, .infer = infer_squeeze};
extern const Op kUnsqueezeOp = {
    .operands = {kAnyType, kIndex | kDecidesShape}, .traits = kTraits, .infer = infer_unsqueeze};

}  // namespace pith::runtime
