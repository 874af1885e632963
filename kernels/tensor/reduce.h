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

// In floats, on any CPU.
inline constexpr int64_t kWidestVector = kSlack / sizeof(float);

// The most columns that a kernel takes through all their rows at once, so that their running results stay in the L1
// cache.
inline constexpr int64_t kColumnsAtOnce = kWidestVector * 32;

// In the order of the file format.
#define PITH_REDUCE_KINDS(X) X(Sum) X(Mean) X(Max) X(Min) X(Product)

enum class ReduceKind : uint8_t {
#define PITH_KIND(name) k##name,
  PITH_REDUCE_KINDS(PITH_KIND)
#undef PITH_KIND
};

// An empty axis gives the operation's identity.
void reduce(const Machine& machine, ReduceKind kind, Element element, AxisView view, const void* input, void* output);

// The Sum or Mean of (input - centre)^2. `centre` is laid out like the output, or is null for zeros. The axis is not
// empty.
void reduce_squares(const Machine& machine, ReduceKind kind, AxisView view, const float* input, const float* centre,
                    float* output);

}  // namespace pith::kernels
