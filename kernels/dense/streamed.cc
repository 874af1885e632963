#include "kernels/dense/streamed.h"

#include <hwy/cache_control.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/streamed.cc"
#include <hwy/foreach_target.h>

#include "kernels/base/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

HWY_INLINE void fetch_to_second_level(uintptr_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie outside every object.
  const auto* pointer = reinterpret_cast<const char*>(address);
#if HWY_ARCH_X86
  _mm_prefetch(pointer, _MM_HINT_T1);
#else
  hwy::Prefetch(pointer);
#endif
}

template <int kRows>
HWY_NOINLINE void multiply_rows(const StreamedTile& tile) {
  const int64_t length = tile.input.length;
  const auto ahead_step = static_cast<uintptr_t>(tile.ahead_step);
  const float* weights = tile.panels;
  uintptr_t ahead = tile.ahead;
  for (int64_t first = 0; first < tile.outputs; first += 2 * kLanes) {
    Vec left[kRows];
    Vec right[kRows];
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; ++r) {
      left[r] = load(weights);
      right[r] = load(weights + kLanes);
    }
    weights += 2 * kLanes;
    const float* const* table = tile.input.table;
    for (int64_t segment = 0; segment < tile.input.segments; ++segment, table += kRows) {
      const float* ends[kRows];
      bool is_padding = true;
      HWY_UNROLL(8)
      for (int r = 0; r < kRows; ++r) {
        is_padding = is_padding && table[r] == tile.input.zeros;
        ends[r] = table[r] + length;
      }
      if (is_padding) {
        weights += length * 2 * kLanes;
        ahead += static_cast<uintptr_t>(length) * ahead_step;
        continue;
      }
      HWY_UNROLL(2)
      for (int64_t step = -length; step != 0; ++step, weights += 2 * kLanes, ahead += ahead_step) {
        const Vec first_weights = load(weights);
        const Vec second_weights = load(weights + kLanes);
        fetch_to_second_level(ahead);
        HWY_UNROLL(8)
        for (int r = 0; r < kRows; ++r) {
          const Vec x = splat(ends[r][step]);
          left[r] = hn::MulAdd(x, first_weights, left[r]);
          right[r] = hn::MulAdd(x, second_weights, right[r]);
          keep_order();
        }
      }
    }
    const Vec low = splat(tile.bounds.low);
    const Vec high = splat(tile.bounds.high);
    const int64_t count = tile.outputs - first;
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; ++r) {
      if (r >= tile.rows) break;
      float* output = tile.output + r * tile.output_stride + first;
      store_up_to(clamp(left[r], low, high), output, count);
      if (count > kLanes) store_up_to(clamp(right[r], low, high), output + kLanes, count - kLanes);
    }
  }
}

void multiply_any_rows(const StreamedTile& tile) {
  constexpr int kMost = kLanes == 16 ? 7 : 6;
  switch (kMost - tile.rows) {
    case 0: return multiply_rows<kMost>(tile);
    case 1: return multiply_rows<kMost - 1>(tile);
    case 2: return multiply_rows<kMost - 2>(tile);
    default: return multiply_rows<kMost - 3>(tile);
  }
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {

void multiply_tile(const Cpu& cpu, const StreamedTile& tile) { PITH_SIMD(cpu, multiply_any_rows)(tile); }

}  // namespace pith::kernels
#endif
