#pragma once

#include <cstdint>

#include "kernels/base/cpu.h"

namespace pith::kernels {

// to[column][row] = from[row][column], for any four-byte elements. Strides count elements.
void transpose(const Cpu& cpu, int64_t rows, int64_t columns, const float* from, int64_t from_stride, float* to,
               int64_t to_stride);

// The same for bytes. The rows and the columns are multiples of 16.
void transpose_bytes(const Cpu& cpu, int64_t rows, int64_t columns, const uint8_t* from, int64_t from_stride,
                     uint8_t* to, int64_t to_stride);

// Between three planes of bytes and interleaved pixels. Gives how many of the first pixels it moved.
int64_t transpose_colours(const Cpu& cpu, bool interleaves, int64_t pixels, int64_t plane_stride, const uint8_t* from,
                          uint8_t* to);

}  // namespace pith::kernels
