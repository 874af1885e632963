// Gaussian elimination with partial pivoting, on a square matrix that it overwrites.
#pragma once

#include "kernels/base/threads.h"

namespace pith::kernels {

double determinant(const Machine& machine, int64_t size, double* matrix);

// A singular matrix gives infinities or NaN.
void invert(const Machine& machine, int64_t size, double* matrix, double* inverse);

}  // namespace pith::kernels
