// XNNPACK's int8 GEMM microkernels, for Arm. On x86 they keep eight partial sums for each output, and so are slow on
// all but the deepest layers.
#pragma once

#include "kernels/integer/product.h"

namespace pith::kernels {

// Gives floats, for an input whose scale and zero point come with the run.
IntegerKernel dynamic_kernel(const Cpu& cpu, const WeightFacts& facts);

// Gives int8. Its panels have, for each output: an int32 that the sum starts from, the weights, and a float that turns
// the sum into steps of the output's scale. It ignores the product's own scale and zero point.
IntegerKernel requantizing_kernel(const Cpu& cpu, const WeightFacts& facts, int64_t depth);

}  // namespace pith::kernels
