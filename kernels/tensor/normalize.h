#pragma once

#include "kernels/base/threads.h"

namespace pith::kernels {

struct Normalization {
  int64_t columns;
  float epsilon;
  bool centered;       // Whether the mean is removed first. Without that, this is RMS normalization.
  const float* scale;  // One for each column, or null.
  const float* bias;   // Likewise.
};

// Brings each row to unit variance, then scales and shifts it. The output may be the input.
void normalize(const Machine& machine, const Normalization& how, int64_t rows, const float* input, float* output);

}  // namespace pith::kernels
