// Axis arguments, and broadcasting.
#pragma once

#include "kernels/base/walk.h"
#include "kernels/tensor/reduce.h"
#include "runtime/ops/op.h"

namespace pith::runtime {

// Counts a negative axis from the end.
Status resolve_axis(const Call& call, int64_t axis, int rank, int& resolved);

// The axis of an attribute that infer() has already accepted.
inline int positive_axis(int axis, int rank) { return axis < 0 ? axis + rank : axis; }

// Reads a list of distinct axes. An absent list is the first `default_count` axes.
Status read_axes(const Call& call, const Tensor* list, int rank, int64_t default_count, Shape& axes);

inline bool contains(const Shape& axes, int axis) { return std::find(axes.begin(), axes.end(), axis) != axes.end(); }

inline kernels::AxisView view_along(const Shape& shape, int axis) {
  return {shape.count(0, axis), shape[axis], shape.stride(axis)};
}

// The reach of an op that mixes only along that axis. With `of_all`, every input has the outputs' lines.
inline std::optional<Reach> reach_along(const Call& call, int axis, size_t input, Lines output, bool of_all = false) {
  if (positive_axis(axis, call.input(0).rank()) < 2) return {};
  return first_input_reach(call, of_all ? 0 : input, output);
}

Status require_rank_fits(const Call& call, int64_t rank);
// Appends a list of sizes to an empty shape.
Status read_sizes(const Call& call, const Tensor& list, Shape& sizes);

Status broadcast(const Call& call, const Shape& a, const Shape& b, Shape& result);

// Walks `result` and the operands that broadcast to it. Each operand's step is `unit` elements.
template <size_t kOperands>
kernels::Walk<kOperands> broadcast_walk(const std::array<const Shape*, kOperands>& operands, const Shape& result,
                                        std::array<int64_t, kOperands> unit) {
  kernels::Walk<kOperands> walk;
  for (int back = 1; back <= result.rank; ++back) {
    std::array<int64_t, kOperands> strides{};
    for (size_t i = 0; i < kOperands; ++i) {
      const Dim size = back <= operands[i]->rank ? (*operands[i])[operands[i]->rank - back] : 1;
      strides[i] = size == 1 ? 0 : unit[i];
      unit[i] *= size;
    }
    walk.add_outer(result[result.rank - back], strides);
  }
  return walk;
}

}  // namespace pith::runtime
