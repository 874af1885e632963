// Products of matrices that are both known only at run time.
#pragma once

#include "kernels/base/element.h"
#include "kernels/base/threads.h"
#include "kernels/base/walk.h"

namespace pith::kernels {

// output[rows, columns] = a[rows, depth] * b[depth, columns], for each step of `batches`.
struct MatMul {
  Element element;
  int64_t rows;
  int64_t depth;
  int64_t columns;
  bool b_transposed;  // Whether b is stored [columns, depth].
  int64_t b_stride;   // Between the rows of b as it is stored, in elements.
  Walk<3> batches;    // Offsets of a, b and the output, in elements.
};

int64_t matmul_scratch_bytes(const Machine& machine, const MatMul& product);
void matmul(const Machine& machine, const MatMul& product, const void* a, const void* b, void* output,
            std::byte* scratch);

}  // namespace pith::kernels
