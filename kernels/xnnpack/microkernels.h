// XNNPACK's float32 GEMM microkernels, behind a type that hides its headers.
#pragma once

#include <cstdint>

#include "kernels/base/cpu.h"
#include "kernels/base/epilogue.h"

namespace pith::kernels {

// A family of microkernels with one tile width. They read weights in panels of columns() output channels: the biases,
// then a row for each step of the depth.
class Microkernels {
 public:
  static constexpr int kMaxRows = 8;
  struct Family;

  // The family that wastes least on `outputs` output channels.
  Microkernels(const Cpu& cpu, int64_t outputs);
  Microkernels() = default;

  [[nodiscard]] int64_t rows() const { return rows_; }
  [[nodiscard]] int64_t columns() const { return columns_; }

  // How many of the rows that are left to take next. The last two tiles share theirs, because a very short tile is no
  // quicker than a half-full one.
  [[nodiscard]] int64_t next_rows(int64_t left) const {
    return left >= int64_t{2} * rows_ ? rows_ : left > rows_ ? (left + 1) / 2 : left;
  }

  // Pointers in each row of the table that multiply_gathered reads for a tile of `rows` rows.
  [[nodiscard]] int64_t table_width(int64_t rows) const;

  // output[rows, outputs] = clamp(input[rows, depth] * panels + bias), for at most rows() rows. Strides count floats.
  void multiply(int64_t rows, int64_t outputs, int64_t depth, const float* input, int64_t input_stride,
                const float* panels, float* output, int64_t output_stride, Bounds bounds) const;

  // The same with each input row in `segments` pieces of `length` floats, at table[segment][row].
  void multiply_gathered(int64_t rows, int64_t outputs, int64_t segments, int64_t length, const float** table,
                         const float* panels, float* output, int64_t output_stride, Bounds bounds) const;

 private:
  const Family* family_ = nullptr;
  int rows_ = 0;
  int columns_ = 0;
};

}  // namespace pith::kernels
