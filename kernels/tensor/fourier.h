#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/base/threads.h"

namespace pith::kernels {

int64_t fourier_scratch_bytes(int64_t length);
// Transforms rows of `length` complex numbers. The time for each grows as the length times the sum of its prime
// factors.
void fourier(const Machine& machine, int64_t rows, int64_t length, bool inverse, const float* input, float* output,
             std::byte* scratch);

}  // namespace pith::kernels
