#pragma once

#include <cstdint>

#include "kernels/base/cpu.h"

namespace pith::kernels {

// to[column][row] = from[row][column], for any four-byte elements. Strides count elements.
void transpose(const Cpu& cpu, int64_t rows, int64_t columns, const float* from, int64_t from_stride, float* to,
               int64_t to_stride);

}  // namespace pith::kernels
