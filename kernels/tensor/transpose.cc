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

// At most kLanes rows. Lanes past them repeat the last row, and are not stored. A whole strip has all of them, and
// whole quads of columns.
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
      if (kWhole || column + i < columns) store_up_to(quad[i], to + (column + i) * to_stride, kWhole ? kLanes : rows);
    }
  }
}

// Between kPlanes planes, `stride` apart, and their interleaved elements: a picture's colours, or the parts of complex
// numbers. Gives the number of places that it moved, which is all unless they are less than a vector.
template <int kPlanes, typename T>
HWY_INLINE int64_t move_planes(bool interleaves, int64_t places, int64_t stride, const T* from, T* to) {
  constexpr hn::ScalableTag<T> kElements;
  constexpr auto kStep = static_cast<int64_t>(hn::MaxLanes(kElements));
  if (places < kStep) return 0;
  HWY_UNROLL(1)
  for (int64_t next = 0; interleaves && next < places; next += kStep) {
    const int64_t i = std::min(next, places - kStep);
    const auto plane = [&](int64_t number) HWY_ATTR { return hn::LoadU(kElements, from + number * stride + i); };
    if constexpr (kPlanes == 2) hn::StoreInterleaved2(plane(0), plane(1), kElements, to + 2 * i);
    if constexpr (kPlanes == 3) hn::StoreInterleaved3(plane(0), plane(1), plane(2), kElements, to + 3 * i);
  }
  HWY_UNROLL(1)
  for (int64_t next = 0; !interleaves && next < places; next += kStep) {
    const int64_t i = std::min(next, places - kStep);
    hn::Vec<decltype(kElements)> planes[kPlanes];
    if constexpr (kPlanes == 2) hn::LoadInterleaved2(kElements, from + 2 * i, planes[0], planes[1]);
    if constexpr (kPlanes == 3) hn::LoadInterleaved3(kElements, from + 3 * i, planes[0], planes[1], planes[2]);
    for (int plane = 0; plane < kPlanes; ++plane) hn::StoreU(planes[plane], kElements, to + plane * stride + i);
  }
  return places;
}

// SSE2 has no instruction that shuffles bytes.
int64_t move_byte_planes(bool interleaves, int64_t places, int64_t stride, const uint8_t* from, uint8_t* to) {
  return HWY_TARGET == HWY_SSE2 ? 0 : move_planes<3>(interleaves, places, stride, from, to);
}

// Squares of 16 by 16 bytes. Interleaving the two halves of the rows four times transposes one.
void transpose_squares(int64_t rows, int64_t columns, const uint8_t* from, int64_t from_stride, uint8_t* to,
                       int64_t to_stride) {
  constexpr hn::Full128<uint8_t> kBytes;
  constexpr int64_t kTile = 64;  // So that whole cache lines are written.
  for (int64_t top = 0; top < rows; top += kTile) {
    for (int64_t left = 0; left < columns; left += 16) {
      HWY_UNROLL(1)
      for (int64_t row = top; row < std::min(rows, top + kTile); row += 16) {
        hn::Vec128<uint8_t> lines[16];
        for (int i = 0; i < 16; ++i) lines[i] = hn::LoadU(kBytes, from + (row + i) * from_stride + left);
        HWY_UNROLL(4)
        for (int round = 0; round < 4; ++round) {
          hn::Vec128<uint8_t> mixed[16];
          for (int i = 0; i < 8; ++i) {
            mixed[2 * i] = hn::InterleaveLower(kBytes, lines[i], lines[i + 8]);
            mixed[2 * i + 1] = hn::InterleaveUpper(kBytes, lines[i], lines[i + 8]);
          }
          for (int i = 0; i < 16; ++i) lines[i] = mixed[i];
        }
        for (int i = 0; i < 16; ++i) hn::StoreU(lines[i], kBytes, to + (left + i) * to_stride + row);
      }
    }
  }
}

void transpose_tiles(int64_t rows, int64_t columns, const float* from, int64_t from_stride, float* to,
                     int64_t to_stride) {
  const bool interleaves = rows <= 3 && to_stride == rows && columns > rows;
  if (interleaves || (columns <= 3 && from_stride == columns)) {
    const int64_t planes = interleaves ? rows : columns;
    const int64_t places = interleaves ? columns : rows;
    const int64_t stride = interleaves ? from_stride : to_stride;
    if (planes == 1) std::memcpy(to, from, static_cast<size_t>(places) * sizeof(float));
    if (planes <= 1) return;
    const int64_t moved = planes == 2 ? move_planes<2>(interleaves, places, stride, from, to)
                                      : move_planes<3>(interleaves, places, stride, from, to);
    if (moved > 0) return;
  }
  constexpr int64_t kTile = 32;  // Both sides of a tile stay in the first-level cache.
  for (int64_t top = 0; top < rows; top += kTile) {
    for (int64_t left = 0; left < columns; left += kTile) {
      const int64_t width = std::min(kTile, columns - left);
      for (int64_t row = top; row < std::min(rows, top + kTile); row += kLanes) {
        const float* source = from + row * from_stride + left;
        float* target = to + left * to_stride + row;
        if (row + kLanes <= rows && width % 4 == 0) {
          transpose_strip<true>(kLanes, width, source, from_stride, target, to_stride);
        } else {
          transpose_strip<false>(std::min(kLanes, rows - row), width, source, from_stride, target, to_stride);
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

void transpose_bytes(const Cpu& cpu, int64_t rows, int64_t columns, const uint8_t* from, int64_t from_stride,
                     uint8_t* to, int64_t to_stride) {
  PITH_SIMD(cpu, transpose_squares)(rows, columns, from, from_stride, to, to_stride);
}

int64_t transpose_colours(const Cpu& cpu, bool interleaves, int64_t pixels, int64_t plane_stride, const uint8_t* from,
                          uint8_t* to) {
  return PITH_SIMD(cpu, move_byte_planes)(interleaves, pixels, plane_stride, from, to);
}

}  // namespace pith::kernels
#endif
