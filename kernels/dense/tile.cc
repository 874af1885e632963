#include "kernels/dense/tile.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/tile.cc"
#include <hwy/foreach_target.h>

#include "kernels/base/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kColumns = 2 * kLanes;
constexpr int kMostPanels = kLanes == 16 ? 2 : 1;

// The sums of some rows with one panel, or with two neighbours.
template <int kRows, int kPanels>
class Sums {
 public:
  HWY_INLINE Sums(const GemmTile& tile, int64_t first_output, bool resumes, float* output)
      : output_(output + first_output), stride_(tile.output_stride), columns_(tile.outputs - first_output) {
    const int64_t depth = tile.input.segments * tile.input.length;
    for (int p = 0; p < kPanels; ++p) weights_[p] = tile.panels + (first_output + p * kColumns) * (depth + 1);
    if (resumes) {
      for_each([&](Vec& sum, int r, int v)
                   HWY_ATTR { sum = load(output_ + std::min<int64_t>(r, tile.rows - 1) * stride_ + v * kLanes); });
    } else {
      for_each([&](Vec& sum, int, int v) HWY_ATTR { sum = weights(v); });
    }
    skip(1);
  }

  HWY_INLINE void skip(int64_t steps) {
    for (const float*& weights : weights_) weights += steps * kColumns;
  }

  template <typename EachStep>
  HWY_INLINE void add(const float* const* rows, int64_t begin, int64_t end, const EachStep& each_step) {
    const float* ends[kRows];
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; ++r) ends[r] = rows[r] + end;
    const auto add_step = [&](int64_t step) HWY_ATTR {
      Vec row_of_weights[kVectors];
      for (int v = 0; v < kVectors; ++v) row_of_weights[v] = weights(v);
      each_step();
      for_each([&](Vec& sum, int r, int v) HWY_ATTR {
        sum = hn::MulAdd(splat(ends[r][step]), row_of_weights[v], sum);
        if (v == kVectors - 1) keep_order();
      });
      skip(1);
    };
    if constexpr (kPanels == 1 && kLanes > 4) {
      HWY_UNROLL(2)
      for (int64_t step = begin - end; step != 0; ++step) add_step(step);
    } else {
      HWY_UNROLL(1)
      for (int64_t step = begin - end; step != 0; ++step) add_step(step);
    }
  }

  HWY_INLINE void write(Bounds bounds, int64_t rows) {
    if (bounds.low != Bounds().low) for_each([&](Vec& x, int, int) HWY_ATTR { x = at_least(x, splat(bounds.low)); });
    if (bounds.high != Bounds().high) for_each([&](Vec& x, int, int) HWY_ATTR { x = at_most(x, splat(bounds.high)); });
    if (HWY_LIKELY(rows == kRows && columns_ >= kVectors * kLanes)) {
      for_each([&](Vec& sum, int r, int v) HWY_ATTR { store(sum, output_ + r * stride_ + v * kLanes); });
      return;
    }
    for_each([&](Vec& sum, int r, int v) HWY_ATTR {
      if (r < rows && columns_ > v * kLanes)
        store_up_to(sum, output_ + r * stride_ + v * kLanes, columns_ - v * kLanes);
    });
  }

 private:
  static constexpr int kVectors = 2 * kPanels;

  [[nodiscard]] HWY_INLINE Vec weights(int vector) const { return load(weights_[vector / 2] + vector % 2 * kLanes); }

  template <typename Visit>
  HWY_INLINE void for_each(const Visit& visit) {
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; ++r) {
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) visit(sums_[r][v], r, v);
    }
  }

  Vec sums_[kRows][kVectors];
  const float* weights_[kPanels];
  float* output_;
  int64_t stride_;
  int64_t columns_;
};

// Calls visit.operator()<panels>(first output) for each pair of panels, and for one that is left.
template <typename Visit>
HWY_INLINE void for_panels(int64_t outputs, const Visit& visit) {
  for (int64_t first = 0; first < outputs; first += kMostPanels * kColumns) {
    if (kMostPanels > 1 && outputs - first > kColumns) {
      visit.template operator()<kMostPanels>(first);
    } else {
      visit.template operator()<1>(first);
    }
  }
}

template <int kRows>
HWY_NOINLINE void fetching(const GemmTile& tile, WindowAxis::Range steps, Fetch fetch) {
  const int64_t length = tile.input.length;
  const int64_t first_segment = steps.begin > 0 ? steps.begin / length : 0;
  for_panels(tile.outputs, [&]<int kPanels>(int64_t first) HWY_ATTR {
    Sums<kRows, kPanels> sums(tile, first, steps.begin > 0, tile.output);
    sums.skip(steps.begin);
    const float* const* rows = tile.input.table + first_segment * kRows;
    for (int64_t start = first_segment * length; start < steps.end; start += length, rows += kRows) {
      const int64_t begin = std::max<int64_t>(steps.begin - start, 0);
      const int64_t end = std::min(steps.end - start, length);
      if (std::all_of(rows, rows + kRows, [&](const float* row) { return row == tile.input.zeros; })) {
        sums.skip(end - begin);
        fetch.address += static_cast<uintptr_t>(end - begin) * kPanels * fetch.step;
      } else {
        sums.add(rows, begin, end, [&]() HWY_ATTR { fetch_to_second_level(fetch.address += kPanels * fetch.step); });
      }
    }
    sums.write(tile.bounds, tile.rows);
  });
}

void fetching_any_rows(const GemmTile& tile, WindowAxis::Range steps, Fetch fetch) {
  switch (kTileRows - tile.rows) {
    case 0: return fetching<kTileRows>(tile, steps, fetch);
    case 1: return fetching<kTileRows - 1>(tile, steps, fetch);
    default: return fetching<kTileRows - 2>(tile, steps, fetch);
  }
}

void repeatedly(const GemmTile& shared, int64_t count, int64_t shift) {
  const GemmTile tile = shared;  // A copy, which the stores to the output cannot alias.
  for (int64_t i = 0; i < count; ++i) {
    for_panels(tile.outputs, [&]<int kPanels>(int64_t first) HWY_ATTR {
      Sums<kTileRows, kPanels> sums(tile, first, false, tile.output + i * kTileRows * tile.output_stride);
      HWY_UNROLL(1)
      for (int64_t segment = 0; segment < tile.input.segments; ++segment)
        sums.add(tile.input.table + segment * kTileRows, i * shift, i * shift + tile.input.length, [] {});
      sums.write(tile.bounds, kTileRows);
    });
  }
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {

void multiply_fetching(const Cpu& cpu, const GemmTile& tile, WindowAxis::Range steps, Fetch fetch) {
  PITH_SIMD(cpu, fetching_any_rows)(tile, steps, fetch);
}

void multiply_repeatedly(const Cpu& cpu, const GemmTile& tile, int64_t count, int64_t shift) {
  PITH_SIMD(cpu, repeatedly)(tile, count, shift);
}

}  // namespace pith::kernels
#endif
