#pragma once

#include "kernels/tensor/reduce.h"

namespace pith::kernels {

// Softmax along the middle axis, or its logarithm. The output may be the input.
void softmax(const Machine& machine, AxisView view, bool logarithm, const float* input, float* output);
void softmax(AxisView view, bool logarithm, const double* input, double* output);

}  // namespace pith::kernels
