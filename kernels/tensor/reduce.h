// Reductions along one axis of a tensor seen as [outer, length, inner].
#pragma once

#include "kernels/base/element.h"
#include "kernels/base/threads.h"

namespace pith::kernels {

struct AxisView {
  int64_t outer;
  int64_t length;
  int64_t inner;
};

// In the order of the file format.
#define PITH_REDUCE_KINDS(X) X(Sum) X(Mean) X(Max) X(Min) X(Product)

enum class ReduceKind : uint8_t {
#define PITH_KIND(name) k##name,
  PITH_REDUCE_KINDS(PITH_KIND)
#undef PITH_KIND
};

// An empty axis gives the operation's identity.
void reduce(const Machine& machine, ReduceKind kind, Element element, AxisView view, const void* input, void* output);

// The position of the largest or smallest element, where NaN beats any number. The axis is not empty.
void arg_extreme(Element element, AxisView view, bool largest, bool last_of_ties, const void* input, int64_t* output);

}  // namespace pith::kernels
