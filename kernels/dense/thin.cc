// Both products stream b from memory once for every three rows of a, with 3 x 4 vectors of sums in registers.
// They go through the four quarters of b side by side. One core of Zen 3 reads 30 GB/s from four places at once, but
// only 19 from one, and less still with prefetch instructions.
#include "kernels/dense/thin.h"

#include <algorithm>

#include "kernels/base/sizes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/thin.cc"
#include <hwy/foreach_target.h>

#include "kernels/base/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

// A row from each quarter at a time, as four sums fold into one short vector. Past the end, the last row is repeated.
template <int kRows>
void dot_rows(const ThinProduct& product, int64_t first_row) {
  const float* const* a = product.a.data() + first_row;
  const int64_t whole = product.b_columns / kLanes * kLanes;
  const int64_t quarter = divide_up(product.b_rows, 4);
  for (int64_t first = 0; first < quarter; ++first) {
    int64_t rows[4];
    for (int i = 0; i < 4; ++i) rows[i] = std::min(first + i * quarter, product.b_rows - 1);
    Vec sums[kRows][4];
    for (auto& row : sums) row[0] = row[1] = row[2] = row[3] = hn::Zero(kTag);
    for (int64_t column = 0; column < whole; column += kLanes) {
      for (int i = 0; i < 4; ++i) {
        const Vec factor = load(product.b + rows[i] * product.b_stride + column);
        for (int r = 0; r < kRows; ++r) sums[r][i] = hn::MulAdd(load(a[r] + column), factor, sums[r][i]);
      }
    }
    HWY_UNROLL(3)
    for (int r = 0; r < kRows; ++r) {
      float results[4];
      hn::StoreU(sums_of_lanes(sums[r]), hn::FixedTag<float, 4>(), results);
      for (int i = 0; i < 4; ++i) product.output[first_row + r][rows[i]] = results[i];
    }
  }
}

// Adds rows [begin, end) of each quarter of b to kVectors vectors of each output.
template <int kRows, int kVectors>
HWY_INLINE void add_rows(const ThinProduct& product, int64_t first_row, int64_t begin, int64_t end, int64_t column) {
  const float* const* a = product.a.data() + first_row;
  float* const* output = product.output.data() + first_row;
  Vec sums[kRows][kVectors];
  for (int r = 0; r < kRows; ++r) {
    for (int v = 0; v < kVectors; ++v) sums[r][v] = load(output[r] + column + v * kLanes);
  }
  const int64_t quarter = divide_up(product.b_rows, 4);
  for (int64_t first = begin; first < end; ++first) {
    HWY_UNROLL(1)
    for (int64_t i = first; i < product.b_rows; i += quarter) {
      const float* b = product.b + i * product.b_stride + column;
      for (int v = 0; v < kVectors; ++v) {
        const Vec factor = load(b + v * kLanes);
        for (int r = 0; r < kRows; ++r) sums[r][v] = hn::MulAdd(splat(a[r][i]), factor, sums[r][v]);
      }
    }
  }
  for (int r = 0; r < kRows; ++r) {
    for (int v = 0; v < kVectors; ++v) store(sums[r][v], output[r] + column + v * kLanes);
  }
}

template <int kRows>
void sum_rows(const ThinProduct& product, int64_t first_row) {
  constexpr int64_t kRowsAtOnce = 2;  // Of each quarter. With more, b would be read too far out of order.
  const int64_t quarter = divide_up(product.b_rows, 4);
  for (int64_t begin = 0; begin < quarter; begin += kRowsAtOnce) {
    const int64_t end = std::min(begin + kRowsAtOnce, quarter);
    int64_t column = 0;
    for (; column + 4 * kLanes <= product.b_columns; column += 4 * kLanes)
      add_rows<kRows, 4>(product, first_row, begin, end, column);
    for (; column + kLanes <= product.b_columns; column += kLanes)
      add_rows<kRows, 1>(product, first_row, begin, end, column);
  }
}

// Both leave the columns after the last whole vector to the caller.
void multiply_vectors(const ThinProduct& product, bool transposed) {
  for (int64_t row = 0; row < product.rows; row += 3) {
    const int64_t left = product.rows - row;
    if (transposed) {
      (left == 1 ? dot_rows<1> : left == 2 ? dot_rows<2> : dot_rows<3>)(product, row);
    } else {
      (left == 1 ? sum_rows<1> : left == 2 ? sum_rows<2> : sum_rows<3>)(product, row);
    }
  }
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {
namespace {

// Calls visit(r, i, j, b[i][j]) for the columns after the last whole vector.
template <typename Visit>
void for_last_columns(const Cpu& cpu, const ThinProduct& product, const Visit& visit) {
  for (int64_t j = product.b_columns / cpu.lanes() * cpu.lanes(); j < product.b_columns; ++j) {
    for (int64_t i = 0; i < product.b_rows; ++i) {
      HWY_UNROLL(1)
      for (int64_t r = 0; r < product.rows; ++r) visit(r, i, j, product.b[i * product.b_stride + j]);
    }
  }
}

}  // namespace

void multiply_thin(const Cpu& cpu, const ThinProduct& product) {
  for (int64_t r = 0; r < product.rows; ++r) std::fill_n(product.output[r], product.b_columns, 0.0F);
  PITH_SIMD(cpu, multiply_vectors)(product, false);
  for_last_columns(cpu, product,
                   [&](int64_t r, int64_t i, int64_t j, float b) { product.output[r][j] += product.a[r][i] * b; });
}

void multiply_thin_transposed(const Cpu& cpu, const ThinProduct& product) {
  PITH_SIMD(cpu, multiply_vectors)(product, true);
  for_last_columns(cpu, product,
                   [&](int64_t r, int64_t i, int64_t j, float b) { product.output[r][i] += product.a[r][j] * b; });
}

}  // namespace pith::kernels
#endif
