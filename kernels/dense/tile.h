// Our own GEMM tile, on XNNPACK's panels and with the same results to the bit, for the two kinds of layer on which its
// microkernels lose time.
#pragma once

#include <algorithm>

#include "kernels/dense/panels.h"

namespace pith::kernels {

// Some rows of the input, each in pieces of `length` floats, at table[segment][row].
struct GatheredRows {
  const float* const* table;
  int64_t segments;
  int64_t length;
  const float* zeros = nullptr;  // A segment in which all rows are these is skipped.
};

struct GemmTile {
  GatheredRows input;
  int64_t rows;
  int64_t outputs;
  const float* panels;
  float* output;
  int64_t output_stride;
  Bounds bounds;
};

inline int64_t tile_rows(const Cpu& cpu) { return cpu.isa == Isa::kAvx512 ? 7 : 6; }
// Pointers in each row of the table.
inline int64_t tile_width(const Cpu& cpu, int64_t rows) { return std::max(rows, tile_rows(cpu) - 3); }
inline bool tile_reads(const Cpu& cpu, const Panels& panels) {
  return panels.kernels.columns() == int64_t{2} * cpu.lanes();
}

// Also fetches memory from `ahead`, which may be any address, and moves on by `step` bytes at each step of the depth.
void multiply_fetching(const Cpu& cpu, const GemmTile& tile, uintptr_t ahead, int64_t step);

// Does `count` full tiles, each with its input `shift` floats after the last one's. In a shallow layer, a call for each
// would cost as much as a fifth of the arithmetic.
void multiply_repeatedly(const Cpu& cpu, const GemmTile& tile, int64_t count, int64_t shift);

}  // namespace pith::kernels
