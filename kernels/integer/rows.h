// Copies the quantized values under a window into rows, in the form that a kernel reads.
#pragma once

#include "kernels/integer/methods.h"
#include "kernels/integer/product.h"

namespace pith::kernels {

// With room for a whole vector after the last quantized value.
inline int64_t row_stride(RowForm form, int64_t depth) {
  return padded_bytes<uint8_t>(depth * (form == RowForm::kWide ? 2 : 1));
}

// `input` points at a group's first channel. Padding becomes the zero point.
void gather_rows(const LayerRun& job, const uint8_t* input, RowForm form, int64_t first_pixel, int64_t count,
                 std::byte* rows);

int64_t sum_of_row(const Cpu& cpu, RowForm form, const std::byte* row, int64_t depth);

// Turns uint8 into int8 or back, by moving each value by 128. The two may be the same place. Only on Arm.
void flip_signs(int64_t count, const uint8_t* input, uint8_t* output);

}  // namespace pith::kernels
