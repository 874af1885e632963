#pragma once

#include "kernels/tensor/resize.h"
#include "runtime/ops/op.h"

namespace pith::runtime {

struct ResizePlan {
  kernels::ResizeMethod method;
  std::array<kernels::ResizedAxis, kMaxRank> axes;
};

// For a call whose attributes are a Resize.
Status plan_resize(const Call& call, ResizePlan& plan);
std::optional<Reach> resize_reach(const Call& call, size_t input, Lines output);

}  // namespace pith::runtime
