// For ops that are one strided copy of their first input.
#pragma once

#include "kernels/tensor/copy.h"
#include "runtime/ops/op.h"

namespace pith::runtime {

struct StridedSource {
  int64_t start = 0;
  kernels::CopyWalk walk;
};

// Output axis i steps through the input by strides[i].
inline void plan_strided(const Call& call, int64_t start, const Shape& strides) {
  const Shape& result = call.output().shape;
  const Shape layout = call.output().layout();
  StridedSource& source = call.kept<StridedSource>() = {start, {}};
  for (int axis = result.rank - 1; axis >= 0; --axis)
    source.walk.add_outer(result[axis], {strides[axis], layout.stride(axis)});
}

inline Status run_strided(Call& call) {
  const auto& source = call.kept<StridedSource>();
  const Tensor& x = call.input(0);
  kernels::strided_copy(*call.machine, source.walk, x.element_bytes(),
                        x.as<std::byte>() + source.start * x.element_bytes(), call.output().data);
  return Status::kOk;
}

}  // namespace pith::runtime
