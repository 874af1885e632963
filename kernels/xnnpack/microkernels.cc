#include "kernels/xnnpack/microkernels.h"

#include <xnnpack/igemm.h>
#include <xnnpack/microfnptr.h>

#include <bit>
#include <cfloat>
#include <span>

#include "kernels/base/sizes.h"
#include "kernels/xnnpack/additions.h"

#if PITH_HAS_WIDE_TILES
extern "C" {
DECLARE_F32_IGEMM_MINMAX_UKERNEL_FUNCTION(xnn_f32_igemm_minmax_ukernel_1x24__fma3_broadcast)
DECLARE_F32_IGEMM_MINMAX_UKERNEL_FUNCTION(xnn_f32_igemm_minmax_ukernel_4x24__fma3_broadcast)
DECLARE_F32_IGEMM_MINMAX_UKERNEL_FUNCTION(xnn_f32_igemm_minmax_ukernel_1x64__avx512f_broadcast)
DECLARE_F32_IGEMM_MINMAX_UKERNEL_FUNCTION(xnn_f32_igemm_minmax_ukernel_4x64__avx512f_broadcast)
DECLARE_F32_IGEMM_MINMAX_UKERNEL_FUNCTION(xnn_f32_igemm_minmax_ukernel_5x64__avx512f_broadcast)
DECLARE_F32_IGEMM_MINMAX_UKERNEL_FUNCTION(xnn_f32_igemm_minmax_ukernel_6x64__avx512f_broadcast)
}
#endif

namespace pith::kernels {
namespace {

// Only the indirect kernels (IGEMM) are used. They are as quick as the direct ones on plain rows, and need fewer
// registers.
struct Tile {
  int rows;
  xnn_f32_igemm_minmax_ukernel_fn kernel;
};

}  // namespace

struct Microkernels::Family {
  int columns;
  Tile tiles[5];              // Tallest first, down to one row.
  bool has_additions = true;  // On x86: those of additions.h, in the tiles of more than one row.

  [[nodiscard]] const Tile& tile_for(int64_t rows) const {
    const Tile* tile = tiles;
    while (tile->rows > rows && tile[1].rows >= rows) ++tile;
    return *tile;
  }
};

namespace {

using Family = Microkernels::Family;

#define TILE(rows, columns, variant) {rows, xnn_f32_igemm_minmax_ukernel_##rows##x##columns##__##variant}

#if XNN_ARCH_X86

// There are only eight vector registers.
constexpr Family kSse = {8, {TILE(3, 8, sse_load1), TILE(1, 8, sse_load1)}, false};
constexpr Family kAvx2 = {16, {TILE(3, 16, fma3_broadcast), TILE(1, 16, fma3_broadcast)}};

const Family& choose(const Cpu& cpu, int64_t /*outputs*/, int64_t /*depth*/) {
  return cpu.isa == Isa::kBaseline ? kSse : kAvx2;
}

#elif XNN_ARCH_X86_64

#define FMA(rows, columns) TILE(rows, columns, fma3_broadcast)
#define AVX512(rows, columns) TILE(rows, columns, avx512f_broadcast)

constexpr Family kSse = {8, {TILE(4, 8, sse_load1), TILE(1, 8, sse_load1)}, false};
#ifdef __clang__
constexpr Family kAvx2 = {16, {FMA(6, 16), FMA(5, 16), FMA(4, 16), FMA(3, 16), FMA(1, 16)}};
#else
// GCC keeps a sum of the taller tiles in memory, which halves their speed.
constexpr Family kAvx2 = {16, {FMA(4, 16), FMA(3, 16), FMA(1, 16)}};
#endif
constexpr Family kAvx2Narrow = {8, {FMA(8, 8), FMA(4, 8), FMA(1, 8)}};
#if PITH_HAS_WIDE_TILES && defined(__clang__)
constexpr Family kAvx2Triple = {24, {FMA(4, 24), FMA(1, 24)}};
#else
constexpr Family kAvx2Triple = kAvx2Narrow;
#endif
constexpr Family kAvx512 = {32, {AVX512(7, 32), AVX512(6, 32), AVX512(5, 32), AVX512(4, 32), AVX512(1, 32)}};
constexpr Family kAvx512Narrow = {16, {AVX512(8, 16), AVX512(4, 16), AVX512(1, 16)}};
#if PITH_HAS_WIDE_TILES
// With two AVX-512 units, 7x32 needs more loads than a core can issue, and reaches only 78% of Ice Lake's peak.
constexpr Family kAvx512Wide = {64, {AVX512(6, 64), AVX512(5, 64), AVX512(4, 64), AVX512(1, 64)}};
#else
constexpr Family kAvx512Wide = kAvx512;
#endif

const Family& choose(const Cpu& cpu, int64_t outputs, int64_t depth) {
  if (cpu.isa == Isa::kBaseline) return kSse;
  const bool is_avx512 = cpu.isa == Isa::kAvx512;
  const Family& usual = is_avx512 ? kAvx512 : kAvx2;
  const Family& narrow = is_avx512 ? kAvx512Narrow : kAvx2Narrow;
  const auto padded = [&](const Family& family) { return round_up(outputs, family.columns); };
  if (!is_avx512 && padded(narrow) == 24) return kAvx2Triple;
  // A narrow tile loads once for each multiplication, which costs it about a fifth of its speed.
  if (padded(narrow) * 5 < padded(usual) * 4) return narrow;
  // A wide panel has to stay in the cache. On Ice Lake it gains up to three quarters of that, and with a fourteenth of
  // padding, which is little lost on a core with one AVX-512 unit.
  const bool fits = depth * kAvx512Wide.columns * int64_t{sizeof(float)} <= cpu.l2_bytes / 4 * 3;
  return is_avx512 && fits && padded(kAvx512Wide) * 14 <= padded(usual) * 15 ? kAvx512Wide : usual;
}

#else

// Each core has the kernels that XNNPACK's src/configs/gemm-config.c gives it, but for a single row. The assembly for
// that sums even and odd steps apart, so a row's last bits would depend on how a layer is cut into bands.
#if !PITH_XNNPACK_ASSEMBLY

#define NEON(rows) TILE(rows, 8, aarch64_neonfma_lane_ld128)
constexpr Family kNeon = {8, {NEON(6), NEON(4), NEON(1)}};

const Family& family_of(Core /*core*/) { return kNeon; }

#elif XNN_ARCH_ARM64

#define NEON(rows, variant) TILE(rows, 8, asm_aarch64_neonfma_##variant)
constexpr Tile kOneRow = TILE(1, 8, aarch64_neonfma_lane_ld128);
constexpr Family kA53 = {8, {NEON(6, cortex_a53_prfm), NEON(4, cortex_a53_prfm), kOneRow}};
constexpr Family kA55 = {8, {NEON(6, cortex_a55), NEON(4, cortex_a55), kOneRow}};
constexpr Family kA72 = {8, {NEON(4, cortex_a75_prfm), kOneRow}};
constexpr Family kA73 = {8, {NEON(6, cortex_a73), kOneRow}};
constexpr Family kA76 = {8, {NEON(6, cortex_a75_prfm), NEON(4, cortex_a75_prfm), kOneRow}};
constexpr Family kOther = {8, {NEON(6, ld128), NEON(4, ld128), kOneRow}};

const Family& family_of(Core core) {
  switch (core) {
    case Core::kCortexA53: return kA53;
    case Core::kCortexA35:
    case Core::kCortexA55: return kA55;
    case Core::kCortexA72: return kA72;
    case Core::kCortexA73: return kA73;
    case Core::kCortexA76: return kA76;
    default: return kOther;
  }
}

#else

#define NEON(rows, variant) TILE(rows, 8, asm_aarch32_neon_cortex_##variant)
constexpr Tile kOneRow = TILE(1, 8, neon_lane_ld128);
constexpr Family kA7 = {8, {NEON(4, a7), kOneRow}};
constexpr Family kA53 = {8, {NEON(4, a53_prfm), kOneRow}};
constexpr Family kA55 = {8, {NEON(4, a55), kOneRow}};
constexpr Family kA72 = {8, {NEON(4, a75_prfm), kOneRow}};
constexpr Family kOther = {8, {NEON(4, a75), kOneRow}};

const Family& family_of(Core core) {
  switch (core) {
    case Core::kCortexA7: return kA7;
    case Core::kCortexA53: return kA53;
    case Core::kCortexA35:
    case Core::kCortexA55: return kA55;
    case Core::kCortexA72:
    case Core::kCortexA73: return kA72;
    default: return kOther;
  }
}

#endif

const Family& choose(const Cpu& cpu, int64_t /*outputs*/, int64_t /*depth*/) { return family_of(cpu.core); }

#endif

size_t bytes(int64_t floats) { return static_cast<size_t>(floats) * sizeof(float); }

}  // namespace

Microkernels::Microkernels(const Cpu& cpu, int64_t outputs, int64_t depth)
    : family_(&choose(cpu, outputs, depth)), rows_(family_->tiles[0].rows), columns_(family_->columns) {}

int64_t Microkernels::table_width(int64_t rows) const { return family_->tile_for(rows).rows; }

bool Microkernels::walks_down(const GemmTile& tile) const {
  return PITH_X86 && family_->has_additions && tile.outputs == columns_ && tile.rows > 1;
}

void Microkernels::multiply(GemmTile& tile, int64_t count, int64_t shift, Prefetch& prefetch) const {
  const Tile& chosen = family_->tile_for(tile.rows);
  const GatheredRows& input = tile.input;
  const int64_t depth = input.segments * input.length;
  const int64_t tiles = walks_down(tile) ? count : 1;  // In a call.
  // With nothing to fetch it names the weights at hand, since an unmapped address would cost a page walk at each step.
  pith_gemm_params params = {tile.bounds.low,
                             tile.bounds.high,
                             reinterpret_cast<uintptr_t>(tile.panels),
                             prefetch.step,
                             tiles > 1 ? bytes((1 + depth) * columns_) : 0,
                             tiles > 1 ? bytes(shift) : 0,
                             static_cast<uint8_t>(tile.bounds.low != Bounds().low),
                             static_cast<uint8_t>(tile.bounds.high != Bounds().high)};
  const int64_t outputs = tiles * tile.outputs;
  const int64_t output_step = tiles > 1 ? tile.rows * tile.output_stride : columns_;
  for (; count > 0; count -= tiles) {
    if (prefetch.step != 0) {
      params.prefetch_address = prefetch.address;
      prefetch.address += prefetch.step * static_cast<uintptr_t>(divide_up(outputs, columns_) * depth);
    }
    chosen.kernel(static_cast<size_t>(tile.rows), static_cast<size_t>(outputs), bytes(input.length),
                  static_cast<size_t>(input.segments * chosen.rows) * sizeof(void*), input.table, tile.panels,
                  tile.output, bytes(tile.output_stride), bytes(output_step), bytes(tile.input_shift), input.zeros,
                  reinterpret_cast<const xnn_f32_minmax_params*>(&params));
    if (PITH_ARMV7 && tile.bounds.low > 0 && tile.bounds.low < FLT_MIN) {  // NEON took this guard for zero.
      for (int64_t row = 0; row < tile.rows; ++row) {
        for (float& result : std::span(tile.output + row * tile.output_stride, static_cast<size_t>(tile.outputs)))
          if (std::bit_cast<uint32_t>(result) << 1 == 0) result = tile.bounds.low;  // A float comparison may use NEON.
      }
    }
    tile.output += tiles * tile.rows * tile.output_stride;
    tile.input_shift += tiles * shift;
  }
}

}  // namespace pith::kernels
