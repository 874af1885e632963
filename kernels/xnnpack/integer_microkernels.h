// XNNPACK's int8 GEMM microkernels.
#pragma once

#include "kernels/integer/product.h"

namespace pith::kernels {

// Null on x64, where they keep eight partial sums for each output and so are slow on all but the deepest layers.
const IntegerKernel* xnnpack_integer_kernel(const Cpu& cpu);

}  // namespace pith::kernels
