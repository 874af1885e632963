// Concat and Split.
#include "kernels/tensor/copy.h"
#include "runtime/ops/axes.h"
#include "runtime/ops/cache.h"
#include "runtime/ops/pixelwise.h"

namespace pith::runtime {
namespace {

// Copies between a whole tensor and its consecutive parts along an axis, of which the first begins at `start`.
void copy_parts(const Call& call, const Tensor& whole, std::span<Tensor* const> parts, int axis, bool joining,
                Dim start = 0) {
  axis = positive_axis(axis, whole.rank());
  const int64_t whole_row = whole.layout().count(axis, whole.rank());
  std::byte* position = whole.as<std::byte>() + start * whole.shape.stride(axis) * whole.element_bytes();
  for (const Tensor* part : parts) {
    const int64_t row = part->shape.count(axis, whole.rank());
    kernels::CopyWalk walk;
    walk.add_outer(row, {1, 1});
    walk.add_outer(whole.shape.count(0, axis), {joining ? row : whole_row, joining ? whole_row : row});
    kernels::strided_copy(*call.machine, walk, whole.element_bytes(), joining ? part->data : position,
                          joining ? position : part->data);
    position += row * whole.element_bytes();
  }
}

Status infer_concat(Call& call) {
  Shape& result = call.output().shape = call.input(0).shape;
  int axis = 0;
  PITH_TRY(resolve_axis(call, call.as<format::Concat>().axis(), result.rank, axis));
  for (const Tensor* part : call.inputs.subspan(1)) {
    Shape others = part->shape;
    others[axis] = result[axis];
    if (conflict(others, result))
      return call.fail("cannot join {} and {} along axis {}", {call.input(0).shape, part->shape, axis});
    for (int i = 0; i < result.rank; ++i) {
      if (is_known(others[i])) result[i] = others[i];
    }
    result[axis] = call.sum(result[axis], part->shape[axis]);
  }
  return Status::kOk;
}

int concat_axis(const Call& call) { return call.as<format::Concat>().axis(); }

Status run_concat(Call& call) {
  const int axis = positive_axis(concat_axis(call), call.output().rank());
  if (call.output().owner == nullptr) {
    copy_parts(call, call.output(), call.inputs, axis, true);
    return Status::kOk;
  }
  PITH_TRY(grow_in_place(call, axis));
  copy_parts(call, call.output(), call.inputs.subspan(1), axis, true, call.input(0).shape[axis]);
  return Status::kOk;
}

bool concat_bands(const Call& call, Bands& bands) {
  return positive_axis(concat_axis(call), 4) == 3 && call.output().owner == nullptr && gathering_bands(call, bands);
}

void run_concat_band(const Call& call, const Band& band) {
  const Dim channels = call.output().shape.back();
  auto* position = static_cast<float*>(band.output);
  for (const Tensor* part : call.inputs) {
    const Dim own = part->shape.back();
    kernels::CopyWalk walk;
    walk.add_outer(own, {1, 1});
    walk.add_outer(band.window.output_pixels(), {own, channels});
    kernels::strided_copy(band.machine, walk, sizeof(float), part->as<float>() + band.offset / channels * own,
                          position);
    position += own;
  }
}

Status infer_split(Call& call) {
  const Shape& x = call.input(0).shape;
  const Tensor* sizes = call.optional(1);
  const int64_t parts = std::ssize(call.outputs);
  int axis = 0;
  PITH_TRY(resolve_axis(call, call.as<format::Split>().axis(), x.rank, axis));
  if (sizes != nullptr && sizes->count() != parts)
    return call.fail("has {} sizes for {} outputs", {sizes->count(), parts});
  Dim total = 0;
  for (int64_t i = 0; i < parts; ++i) {
    Dim size = call.scaled(x[axis], parts - 1, parts);
    if (sizes != nullptr) {
      const int64_t given = sizes->as<int64_t>()[i];
      PITH_TRY(call.require(given >= 0 || !call.knows(given), "a size cannot be {}", {given}));
      size = call.size_from(given);
    } else if (i + 1 == parts) {
      size = is_known(x[axis]) ? std::max<Dim>(0, x[axis] - total) : call.symbols->fresh();
    }
    call.output(i).shape = x;
    call.output(i).shape[axis] = size;
    total = call.sum(total, size);
  }
  return call.require(!conflict(total, x[axis]), "its parts add up to {}, but axis {} of {} does not",
                      {total, axis, x});
}

Status run_split(Call& call) {
  copy_parts(call, call.input(0), call.outputs, call.as<format::Split>().axis(), false);
  return Status::kOk;
}

std::optional<Reach> concat_reach(const Call& call, size_t input, Lines output) {
  return reach_along(call, concat_axis(call), input, output, true);
}

std::optional<Reach> split_reach(const Call& call, size_t input, Lines output) {
  return reach_along(call, call.as<format::Split>().axis(), input, output);
}

}  // namespace

extern const Op kConcatOp = {.operands = {kAnyType | kLikeFirst | kRepeats | kNeedsNoSlack},
                             .traits = kMovesElements,
                             .infer = infer_concat,
                             .run = run_concat,
                             .bands = concat_bands,
                             .run_band = run_concat_band,
                             .reach = concat_reach,
                             .growing_axis = concat_axis};
extern const Op kSplitOp = {.operands = {kAnyType, kIndex | kOptional | kDecidesShape},
                            .most_outputs = 1 << 16,
                            .traits = kMovesElements,
                            .infer = infer_split,
                            .run = run_split,
                            .reach = split_reach};

}  // namespace pith::runtime
