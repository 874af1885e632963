// Sums, products and the like of two tensors that broadcast, between quantizers.
#pragma once

#include "kernels/integer/quantization.h"
#include "kernels/tensor/binary.h"

namespace pith::kernels {

// activation(kind(a, b) + c), for the kinds up to kPRelu. a and b may be float32; the result is quantized.
struct Requantization {
  Quantization a;
  Quantization b;
  Quantization to;
  Activation activation;
  BinaryKind kind = BinaryKind::kAdd;
};

// b and c may be null, and c is laid out like b. The output may be a quantized input of the same size.
void requantize(const Machine& machine, const Requantization& rule, const BinaryWalk& walk, const void* a,
                const void* b, const float* c, uint8_t* output);

}  // namespace pith::kernels
