// Concat and Split.
#include "kernels/tensor/copy.h"
#include "runtime/ops/axes.h"
#include "runtime/ops/cache.h"
#include "runtime/ops/pixelwise.h"

namespace pith::runtime {
namespace {

// Copies between a whole, from `position` on, and its consecutive parts along an axis. With a band, only its lines.
void copy_parts(const Call& call, std::span<Tensor* const> parts, bool joining, int axis, std::byte* position,
                const Band* band = nullptr) {
  const Tensor& whole = joining ? call.output() : call.input(0);
  const Shape whole_layout = whole.layout();
  const int64_t bytes = whole.element_bytes();
  for (const Tensor* part : parts) {
    const Shape layout = part->layout();
    Shape sizes = part->shape;
    auto* own = part->as<std::byte>();
    if (band != nullptr) {
      const int64_t line = band->offset / whole.shape.stride(1);
      own += (line / sizes[1] * layout.stride(0) + line % sizes[1] * layout.stride(1)) * bytes;
      sizes[0] = 1;
      sizes[1] = band->window.axes[1].output;
    }
    if (own != position && sizes.count() > 0) {
      kernels::CopyWalk walk;
      for (int64_t i = sizes.rank - 1, in_part = 1, in_whole = 1; i >= 0;
           in_part *= layout[i], in_whole *= whole_layout[i], --i)
        walk.add_outer(sizes[i], {joining ? in_part : in_whole, joining ? in_whole : in_part});
      kernels::strided_copy(band != nullptr ? band->machine : *call.machine, walk, bytes, joining ? own : position,
                            joining ? position : own);
    }
    position += sizes[axis] * whole_layout.stride(axis) * bytes;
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

int joined_axis(const Call& call) { return positive_axis(concat_axis(call), call.output().rank()); }

Status run_concat(Call& call) {
  const Tensor& y = call.output();
  const int axis = joined_axis(call);
  const bool grows = y.owner != nullptr;
  if (grows) PITH_TRY(grow_in_place(call, axis));
  const int64_t kept = grows ? call.input(0).shape[axis] * y.shape.stride(axis) * y.element_bytes() : 0;
  copy_parts(call, call.inputs.subspan(grows ? 1 : 0), true, axis, y.as<std::byte>() + kept);
  return Status::kOk;
}

bool concat_bands(const Call& call, Bands& bands) {
  const bool is_made_in_place = call.input(0).room == call.output().shape.back();
  return joined_axis(call) == 3 && call.output().owner == nullptr && !is_made_in_place && gathering_bands(call, bands);
}

void run_concat_band(const Call& call, const Band& band) {
  copy_parts(call, call.inputs, true, 3, static_cast<std::byte*>(band.output), &band);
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

int split_axis(const Call& call) { return positive_axis(call.as<format::Split>().axis(), call.input(0).rank()); }

Status run_split(Call& call) {
  copy_parts(call, call.outputs, false, split_axis(call), call.input(0).as<std::byte>());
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
                             .layouts = [](const Call&) { return kJoins | kWritesWithRoom; },
                             .stretch = [](const Call& call) { return Stretch{joined_axis(call)}; },
                             .growing_axis = concat_axis};
extern const Op kSplitOp = {.operands = {kAnyType, kIndex | kOptional | kDecidesShape},
                            .most_outputs = 1 << 16,
                            .traits = kMovesElements,
                            .infer = infer_split,
                            .run = run_split,
                            .reach = split_reach,
                            .stretch = [](const Call& call) { return Stretch{split_axis(call)}; }};

}  // namespace pith::runtime
