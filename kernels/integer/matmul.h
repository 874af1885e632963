// Products of two quantized activations, as in attention. Sums are exact.
#pragma once

#include "kernels/base/walk.h"
#include "kernels/integer/quantization.h"

namespace pith::kernels {

// [rows, depth] times [depth, columns], or times the transpose of [columns, depth].
struct IntegerMatMul {
  int64_t rows;
  int64_t depth;
  int64_t columns;
  bool transposes_b;
  Walk<3> batches;  // Offsets of a, b and the output, in elements.
  Quantization a;
  Quantization b;
  Quantization to;  // May be float32, or int32 for the plain sums, which wrap.
};

int64_t integer_matmul_scratch_bytes(const Machine& machine, const IntegerMatMul& product);

void integer_matmul(const Machine& machine, const IntegerMatMul& product, const uint8_t* a, const uint8_t* b,
                    void* output, std::byte* scratch);

}  // namespace pith::kernels
