#include "kernels/dense/tile.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/tile.cc"
#include <hwy/foreach_target.h>

#include "kernels/base/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

constexpr int kMostRows = kLanes == 16 ? 7 : 6;

template <int kRows>
struct Sums {
  HWY_INLINE explicit Sums(const float*& weights) {
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; ++r) {
      left[r] = load(weights);
      right[r] = load(weights + kLanes);
    }
    weights += 2 * kLanes;
  }

  template <typename EachStep>
  HWY_INLINE void add(const float* const* rows, int64_t begin, int64_t end, const float*& weights,
                      const EachStep& each_step) {
    const float* ends[kRows];
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; ++r) ends[r] = rows[r] + end;
    HWY_UNROLL(2)
    for (int64_t step = begin - end; step != 0; ++step, weights += 2 * kLanes) {
      const Vec first = load(weights);
      const Vec second = load(weights + kLanes);
      each_step();
      HWY_UNROLL(8)
      for (int r = 0; r < kRows; ++r) {
        const Vec x = splat(ends[r][step]);
        left[r] = hn::MulAdd(x, first, left[r]);
        right[r] = hn::MulAdd(x, second, right[r]);
        keep_order();
      }
    }
  }

  template <typename Function>
  HWY_INLINE void apply(const Function& function) {
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; ++r) {
      left[r] = function(left[r]);
      right[r] = function(right[r]);
    }
  }

  HWY_INLINE void write(Bounds bounds, int64_t rows, int64_t columns, float* output, int64_t stride) {
    if (bounds.low != Bounds().low) apply([&](Vec x) HWY_ATTR { return at_least(x, splat(bounds.low)); });
    if (bounds.high != Bounds().high) apply([&](Vec x) HWY_ATTR { return at_most(x, splat(bounds.high)); });
    if (HWY_LIKELY(rows == kRows && columns >= 2 * kLanes)) {
      HWY_UNROLL(8)
      for (int r = 0; r < kRows; ++r, output += stride) {
        store(left[r], output);
        store(right[r], output + kLanes);
      }
      return;
    }
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; ++r, output += stride) {
      if (r >= rows) break;
      store_up_to(left[r], output, columns);
      if (columns > kLanes) store_up_to(right[r], output + kLanes, columns - kLanes);
    }
  }

  Vec left[kRows];
  Vec right[kRows];
};

template <int kRows>
HWY_NOINLINE void fetching(const GemmTile& tile, uintptr_t ahead, uintptr_t step) {
  const int64_t length = tile.input.length;
  const float* weights = tile.panels;
  for (int64_t first = 0; first < tile.outputs; first += 2 * kLanes) {
    Sums<kRows> sums(weights);
    const float* const* rows = tile.input.table;
    for (int64_t segment = 0; segment < tile.input.segments; ++segment, rows += kRows) {
      if (std::all_of(rows, rows + kRows, [&](const float* row) { return row == tile.input.zeros; })) {
        weights += length * 2 * kLanes;
        ahead += static_cast<uintptr_t>(length) * step;
      } else {
        sums.add(rows, 0, length, weights, [&]() HWY_ATTR { fetch_to_second_level(ahead += step); });
      }
    }
    sums.write(tile.bounds, tile.rows, tile.outputs - first, tile.output + first, tile.output_stride);
  }
}

void fetching_any_rows(const GemmTile& tile, uintptr_t ahead, uintptr_t step) {
  switch (kMostRows - tile.rows) {
    case 0: return fetching<kMostRows>(tile, ahead, step);
    case 1: return fetching<kMostRows - 1>(tile, ahead, step);
    case 2: return fetching<kMostRows - 2>(tile, ahead, step);
    default: return fetching<kMostRows - 3>(tile, ahead, step);
  }
}

void repeatedly(const GemmTile& tile, int64_t count, int64_t shift) {
  for (int64_t i = 0; i < count; ++i) {
    const float* weights = tile.panels;
    float* output = tile.output + i * kMostRows * tile.output_stride;
    for (int64_t first = 0; first < tile.outputs; first += 2 * kLanes) {
      Sums<kMostRows> sums(weights);
      HWY_UNROLL(1)
      for (int64_t segment = 0; segment < tile.input.segments; ++segment) {
        sums.add(tile.input.table + segment * kMostRows, i * shift, i * shift + tile.input.length, weights, [] {});
      }
      sums.write(tile.bounds, kMostRows, tile.outputs - first, output + first, tile.output_stride);
    }
  }
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {

void multiply_fetching(const Cpu& cpu, const GemmTile& tile, uintptr_t ahead, int64_t step) {
  PITH_SIMD(cpu, fetching_any_rows)(tile, ahead, static_cast<uintptr_t>(step));
}

void multiply_repeatedly(const Cpu& cpu, const GemmTile& tile, int64_t count, int64_t shift) {
  PITH_SIMD(cpu, repeatedly)(tile, count, shift);
}

}  // namespace pith::kernels
#endif
