// Reductions of quantized tensors, as in global pooling. Sums are exact.
#pragma once

#include "kernels/integer/quantization.h"
#include "kernels/tensor/reduce.h"

namespace pith::kernels {

// The kind is kSum, kMean or kMax. `to` may be float32.
struct IntegerReduction {
  ReduceKind kind;
  AxisView view;
  Quantization from;
  Quantization to;
};

void reduce_quantized(const Machine& machine, const IntegerReduction& reduction, const uint8_t* input, void* output);

}  // namespace pith::kernels
