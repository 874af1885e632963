// XNNPACK's float32 GEMM microkernels, behind a type that hides its headers.
#pragma once

#include <cstdint>

#include "kernels/base/cpu.h"
#include "kernels/base/epilogue.h"

namespace pith::kernels {

// An indirection buffer: some rows of the input, each in pieces of `length` floats, at table[segment][row].
struct GatheredRows {
  const float** table;
  int64_t segments;
  int64_t length;
  const float* zeros = nullptr;  // What the table has for padding.
};

// Memory that a microkernel brings into the second-level cache meanwhile, `step` bytes further at each step of the
// depth. Any address will do. On Arm it is ignored, as XNNPACK's assembly is scheduled for each core.
struct Prefetch {
  uintptr_t address = 0;
  uintptr_t step = 0;
};

// output[rows, outputs] = clamp(input * panels + bias). Strides count floats.
struct GemmTile {
  GatheredRows input;
  int64_t rows;  // At most MR.
  int64_t outputs;
  const float* panels;
  float* output;
  int64_t output_stride;
  Bounds bounds;
  int64_t input_shift = 0;  // Added to each pointer of the table but `zeros`.
};

// A family of microkernels with one tile width, NR. They read weights in panels of NR output channels: the biases, then
// a row for each step of the depth.
class Microkernels {
 public:
  static constexpr int kMaxRows = 8;
  static constexpr int kMaxColumns = 64;
  struct Family;

  // The family that wastes least on a matrix of that size.
  Microkernels(const Cpu& cpu, int64_t outputs, int64_t depth);
  Microkernels() = default;

  [[nodiscard]] int64_t rows() const { return rows_; }        // MR
  [[nodiscard]] int64_t columns() const { return columns_; }  // NR

  // How many of the rows that are left to take next. The last tiles share theirs evenly, because a very short tile is
  // no quicker than a half-full one.
  [[nodiscard]] int64_t next_rows(int64_t left) const {
    // Arm has no tiles of five rows or of three, so there only 7 and 8 rows gain by it.
    if (!PITH_X86) return left == 7 || left == 8 ? 4 : std::min(left, rows());
    return left <= rows_ ? left : left >= rows() * rows() ? rows_ : divide_up(left, divide_up(left, rows_));
  }

  // Pointers in each row of the indirection buffer, for a tile of `rows` rows.
  [[nodiscard]] int64_t table_width(int64_t rows) const;

  // Whether one call of the microkernel does a whole run of such tiles, as suits a network's shallow first layers.
  [[nodiscard]] bool walks_down(const GemmTile& tile) const;

  // Does `count` such tiles, one below the other, each with its input `shift` floats after the last one's. It moves the
  // tile and the prefetch past them.
  void multiply(GemmTile& tile, int64_t count, int64_t shift, Prefetch& prefetch) const;

 private:
  const Family* family_ = nullptr;
  int rows_ = 0;
  int columns_ = 0;
};

}  // namespace pith::kernels
