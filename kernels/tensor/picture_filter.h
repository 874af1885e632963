// The inner loops of draw_picture().
#pragma once

#include "kernels/tensor/picture.h"

namespace pith::kernels {

// Pixels are filtered as floats. Arrays of those have this many more, which vectors may read.
inline constexpr int kPixelSlack = 4;

inline constexpr int kRowsAtOnce = 4;
struct WeightedRows {
  const uint8_t* rows[kRowsAtOnce];
  float weights[kRowsAtOnce];
};

// Sets sums[i] to the weighted sum of each row's byte i, or adds that to it.
void sum_rows(const Cpu& cpu, const WeightedRows& rows, int64_t count, bool adds, float* sums);

// An output's taps along a row. Its weights follow those of the output before it.
struct RowTaps {
  int16_t first;  // In floats.
  int16_t count;
};

// Gives four floats for each output.
void sum_columns(const Cpu& cpu, const float* row, int pixel_floats, const RowTaps* taps, const float* weights,
                 int64_t count, float* outputs);

// In place, on four floats for each pixel.
void mix_colours(const Cpu& cpu, const ColourMatrix& matrix, float least, float most, int64_t count, float* pixels);

}  // namespace pith::kernels
