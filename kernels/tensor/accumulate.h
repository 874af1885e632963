#pragma once

#include "kernels/tensor/reduce.h"

namespace pith::kernels {

struct Accumulation {
  bool product;
  bool exclusive;  // An element's own value is left out of its result.
  bool reverse;
};

// Running sums or products along the middle axis, which is not empty.
void accumulate(Accumulation how, Element element, AxisView view, const void* input, void* output);

}  // namespace pith::kernels
