#include "kernels/tensor/transpose.h"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/tensor/transpose.cc"
#include <hwy/foreach_target.h>

#include "kernels/base/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

// At most kLanes rows. Lanes past them repeat the last row, and are not stored.
template <bool kWhole>
HWY_INLINE void transpose_strip(int64_t rows, int64_t columns, const float* from, int64_t from_stride, float* to,
                                int64_t to_stride) {
  for (int64_t column = 0; column < columns; column += 4) {
    Vec quad[4];
    load_columns([&](int64_t row)
                     HWY_ATTR { return from + (kWhole ? row : std::min(row, rows - 1)) * from_stride + column; },
                 quad);
    HWY_UNROLL(4)
    for (int64_t i = 0; i < 4; ++i) {
      if (column + i < columns) store_up_to(quad[i], to + (column + i) * to_stride, kWhole ? kLanes : rows);
    }
  }
}

// Interleaves three planes, as a picture's colours are on their way into a network.
void interleave_three(int64_t columns, const float* from, int64_t from_stride, float* to) {
  int64_t i = 0;
  for (; i + kLanes <= columns; i += kLanes) {
    hn::StoreInterleaved3(load(from + i), load(from + from_stride + i), load(from + 2 * from_stride + i), kTag,
                          to + 3 * i);
  }
  transpose_strip<false>(3, columns - i, from + i, from_stride, to + 3 * i, 3);
}

void transpose_tiles(int64_t rows, int64_t columns, const float* from, int64_t from_stride, float* to,
                     int64_t to_stride) {
  if (rows == 3 && to_stride == 3) {
    interleave_three(columns, from, from_stride, to);
    return;
  }
  constexpr int64_t kTile = 32;  // Both sides of a tile stay in the first-level cache.
  for (int64_t top = 0; top < rows; top += kTile) {
    for (int64_t left = 0; left < columns; left += kTile) {
      const int64_t width = std::min(kTile, columns - left);
      for (int64_t row = top; row < std::min(rows, top + kTile); row += kLanes) {
        const float* source = from + row * from_stride + left;
        float* target = to + left * to_stride + row;
        if (row + kLanes <= rows) {
          transpose_strip<true>(kLanes, width, source, from_stride, target, to_stride);
        } else {
          transpose_strip<false>(rows - row, width, source, from_stride, target, to_stride);
        }
      }
    }
  }
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {

void transpose(const Cpu& cpu, int64_t rows, int64_t columns, const float* from, int64_t from_stride, float* to,
               int64_t to_stride) {
  PITH_SIMD(cpu, transpose_tiles)(rows, columns, from, from_stride, to, to_stride);
}

}  // namespace pith::kernels
#endif
