// Products of a few rows with a matrix that is read where it lies. Packing it would cost more than the arithmetic.
#pragma once

#include <array>

#include "kernels/base/cpu.h"

namespace pith::kernels {

// Neither function reads or writes past any operand.
struct ThinProduct {
  // Rows. Packing takes about as long as this many rows lose here (Zen 3, heads of 64).
  static constexpr int kMostRows = 12;

  int64_t rows = 0;
  std::array<const float*, kMostRows> a = {};
  std::array<float*, kMostRows> output = {};
  const float* b = nullptr;
  int64_t b_rows = 0;
  int64_t b_columns = 0;
  int64_t b_stride = 0;  // From row to row, in floats.
};

// output[r][j] = sum over i of a[r][i] * b[i][j]. b has at least one row.
void multiply_thin(const Cpu& cpu, const ThinProduct& product);

// output[r][i] = sum over j of a[r][j] * b[i][j]
void multiply_thin_transposed(const Cpu& cpu, const ThinProduct& product);

}  // namespace pith::kernels
