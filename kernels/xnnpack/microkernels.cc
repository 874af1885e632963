#include "kernels/xnnpack/microkernels.h"

#include <xnnpack/gemm.h>
#include <xnnpack/igemm.h>
#include <xnnpack/microfnptr.h>

#include "kernels/base/sizes.h"

namespace pith::kernels {
namespace {

struct Tile {
  int rows;
  xnn_f32_gemm_minmax_ukernel_fn direct;  // May be null.
  xnn_f32_igemm_minmax_ukernel_fn gathered;
};

}  // namespace

struct Microkernels::Family {
  int columns;
  Tile tiles[5];  // Tallest first, down to one row.

  [[nodiscard]] const Tile& tile_for(int64_t rows) const {
    const Tile* tile = tiles;
    while (tile->rows > rows && tile[1].rows >= rows) ++tile;
    return *tile;
  }
};

namespace {

using Family = Microkernels::Family;

#define TILE(rows, columns, variant)                                  \
  {rows, xnn_f32_gemm_minmax_ukernel_##rows##x##columns##__##variant, \
   xnn_f32_igemm_minmax_ukernel_##rows##x##columns##__##variant}

#if XNN_ARCH_X86_64

constexpr Family kSse = {8, {TILE(4, 8, sse_load1), TILE(1, 8, sse_load1)}};
#ifdef __clang__
// The direct 6x16 kernel loads all six rows first, and so runs out of registers. The indirect one does not.
constexpr Family kAvx2 = {16,
                          {{6, nullptr, xnn_f32_igemm_minmax_ukernel_6x16__fma3_broadcast},
                           TILE(5, 16, fma3_broadcast),
                           TILE(4, 16, fma3_broadcast),
                           TILE(3, 16, fma3_broadcast),
                           TILE(1, 16, fma3_broadcast)}};
#else
// GCC keeps a sum of the taller tiles in memory, which halves their speed.
constexpr Family kAvx2 = {16, {TILE(4, 16, fma3_broadcast), TILE(3, 16, fma3_broadcast), TILE(1, 16, fma3_broadcast)}};
#endif
constexpr Family kAvx2Narrow = {8,
                                {TILE(8, 8, fma3_broadcast), TILE(4, 8, fma3_broadcast), TILE(1, 8, fma3_broadcast)}};
constexpr Family kAvx512 = {
    32,
    {TILE(7, 32, avx512f_broadcast), TILE(6, 32, avx512f_broadcast), TILE(5, 32, avx512f_broadcast),
     TILE(4, 32, avx512f_broadcast), TILE(1, 32, avx512f_broadcast)}};
constexpr Family kAvx512Narrow = {
    16, {TILE(8, 16, avx512f_broadcast), TILE(4, 16, avx512f_broadcast), TILE(1, 16, avx512f_broadcast)}};

const Family& choose(const Cpu& cpu, int64_t outputs) {
  if (cpu.isa == Isa::kBaseline) return kSse;
  const Family& wide = cpu.isa == Isa::kAvx512 ? kAvx512 : kAvx2;
  const Family& narrow = cpu.isa == Isa::kAvx512 ? kAvx512Narrow : kAvx2Narrow;
  // A narrow tile loads once for each multiplication, which costs it about a fifth of its speed.
  return round_up(outputs, narrow.columns) * 5 < round_up(outputs, wide.columns) * 4 ? narrow : wide;
}

#else

#define NEON(core)                                                                          \
  {                                                                                         \
    8, {                                                                                    \
      TILE(6, 8, asm_aarch64_neonfma_cortex_##core), TILE(4, 8, aarch64_neonfma_lane_ld64), \
          TILE(1, 8, aarch64_neonfma_lane_ld64)                                             \
    }                                                                                       \
  }

constexpr Family kByCore[] = {NEON(a75_prfm), NEON(a53_prfm), NEON(a55), NEON(a73)};

const Family& choose(const Cpu& cpu, int64_t /*outputs*/) { return kByCore[static_cast<int>(cpu.core)]; }

#endif

size_t bytes(int64_t floats) { return static_cast<size_t>(floats) * sizeof(float); }

}  // namespace

Microkernels::Microkernels(const Cpu& cpu, int64_t outputs)
    : family_(&choose(cpu, outputs)), rows_(family_->tiles[0].rows), columns_(family_->columns) {}

int64_t Microkernels::table_width(int64_t rows) const { return family_->tile_for(rows).rows; }

void Microkernels::multiply(int64_t rows, int64_t outputs, int64_t depth, const float* input, int64_t input_stride,
                            const float* panels, float* output, int64_t output_stride, Bounds bounds) const {
  const Tile& tile = family_->tile_for(rows);
  if (tile.direct == nullptr) {
    const float* table[kMaxRows];
    for (int64_t i = 0; i < tile.rows; ++i) table[i] = input + std::min(i, rows - 1) * input_stride;
    multiply_gathered(rows, outputs, 1, depth, table, panels, output, output_stride, bounds);
    return;
  }
  const xnn_f32_minmax_params clamp = {{bounds.low, bounds.high}};
  tile.direct(static_cast<size_t>(rows), static_cast<size_t>(outputs), bytes(depth), input, bytes(input_stride), panels,
              output, bytes(output_stride), bytes(columns_), &clamp);
}

void Microkernels::multiply_gathered(int64_t rows, int64_t outputs, int64_t segments, int64_t length,
                                     const float** table, const float* panels, float* output, int64_t output_stride,
                                     Bounds bounds) const {
  const xnn_f32_minmax_params clamp = {{bounds.low, bounds.high}};
  const Tile& tile = family_->tile_for(rows);
  tile.gathered(static_cast<size_t>(rows), static_cast<size_t>(outputs), bytes(length),
                static_cast<size_t>(segments * tile.rows) * sizeof(void*), table, panels, output, bytes(output_stride),
                bytes(columns_), 0, nullptr, &clamp);
}

}  // namespace pith::kernels
