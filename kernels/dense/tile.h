// Our own GEMM tile, on XNNPACK's panels and with the same results to the bit, for the kinds of layer on which its
// microkernels lose time.
#pragma once

#include <algorithm>

#include "kernels/base/window.h"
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

inline constexpr int64_t kTileRows = 6;
// Pointers in each row of the table.
inline int64_t tile_width(int64_t rows) { return std::max(rows, kTileRows - 2); }
inline bool tile_reads(const Cpu& cpu, const Panels& panels) {
  return panels.kernels.columns() == int64_t{2} * cpu.lanes();
}

// With AVX-512 it takes two panels at once. A tile of one needs more loads than those CPUs can issue.
inline int64_t tile_panels(const Cpu& cpu, const Panels& panels) {
  return cpu.isa == Isa::kAvx512 && tile_reads(cpu, panels) && panels.outputs > panels.kernels.columns() ? 2 : 1;
}

// Memory to bring into the cache meanwhile.
struct Fetch {
  uintptr_t address;  // Any will do.
  uintptr_t step;     // In bytes, for each step of the depth and each panel.
};

// Does some steps of the depth. Unless they are the first, it adds to the output, which must then fill whole panels.
void multiply_fetching(const Cpu& cpu, const GemmTile& tile, WindowAxis::Range steps, Fetch fetch);

// Does `count` full tiles, each with its input `shift` floats after the last one's. In a shallow layer, a call for each
// would cost as much as a fifth of the arithmetic.
void multiply_repeatedly(const Cpu& cpu, const GemmTile& tile, int64_t count, int64_t shift);

}  // namespace pith::kernels
