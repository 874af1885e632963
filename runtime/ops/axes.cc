#include "runtime/ops/axes.h"

namespace pith::runtime {

Status resolve_axis(const Call& call, int64_t axis, int rank, int& resolved) {
  if (axis < -rank || axis >= rank) return call.fail("axis {} is out of range for a tensor of rank {}", {axis, rank});
  resolved = positive_axis(static_cast<int>(axis), rank);
  return Status::kOk;
}

Status read_axes(const Call& call, const Tensor* list, int rank, int64_t default_count, Shape& axes) {
  const int64_t count = list != nullptr ? list->count() : default_count;
  if (count > rank) return call.fail("{} axes are too many for a tensor of rank {}", {count, rank});
  axes = {};
  for (int64_t i = 0; i < count; ++i) {
    const int64_t given = list != nullptr ? list->as<int64_t>()[i] : i;
    if (!call.knows(given)) return Status::kUndecided;
    int axis = 0;
    PITH_TRY(resolve_axis(call, given, rank, axis));
    if (contains(axes, axis)) return call.fail("axis {} is listed twice", {axis});
    axes.push_back(axis);
  }
  return Status::kOk;
}

Status require_rank_fits(const Call& call, int64_t rank) {
  if (rank <= kMaxRank) return Status::kOk;
  return call.error->fail(Status::kUnsupported, "its result would have rank {}, but the limit is {}", {rank, kMaxRank});
}

Status read_sizes(const Call& call, const Tensor& list, Shape& sizes) {
  PITH_TRY(require_rank_fits(call, list.count()));
  for (const int64_t element : list.integers()) {
    PITH_TRY(call.require(element >= 0 || !call.knows(element), "a size cannot be {}", {element}));
    sizes.push_back(call.size_from(element));
  }
  return Status::kOk;
}

Status broadcast(const Call& call, const Shape& a, const Shape& b, Shape& result) {
  Shape merged = a.rank >= b.rank ? a : b;
  for (int back = 1; back <= std::min(a.rank, b.rank); ++back) {
    const Dim x = a[a.rank - back];
    const Dim y = b[b.rank - back];
    Dim& size = merged[merged.rank - back];
    if (x == y || y == 1) {
      size = x;
    } else if (x == 1) {
      size = y;
    } else if (conflict(x, y)) {
      return call.fail("cannot broadcast {} with {}", {a, b});
    } else {
      size = is_known(x) ? x : is_known(y) ? y : call.symbols->broadcast(x, y);
    }
  }
  result = merged;
  return Status::kOk;
}

}  // namespace pith::runtime
