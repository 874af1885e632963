#include "kernels/tensor/weighted_sum.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/tensor/weighted_sum.cc"
#include <hwy/foreach_target.h>

#include "kernels/base/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

template <int kVectors>
HWY_INLINE void sum_vectors(int64_t rows, int64_t stride, const float* weights, const float* input, Vec start,
                            float* output, int64_t room) {
  Vec sums[kVectors];
  for (Vec& sum : sums) sum = start;
  HWY_UNROLL(1)
  for (int64_t row = 0; row < rows; ++row) {
    for (int i = 0; i < kVectors; ++i)
      sums[i] = hn::MulAdd(splat(weights[row]), load(input + row * stride + i * kLanes), sums[i]);
  }
  for (int i = 0; i < kVectors; ++i) store_up_to(sums[i], output + i * kLanes, kVectors > 1 ? kLanes : room);
}

void sum_rows(const AxisTaps& sums, float empty, int64_t begin, int64_t end, int64_t columns, const float* input,
              float* output) {
  for (int64_t row = begin; row < end; ++row) {
    const Taps taps = sums.taps[row];
    const float* weights = sums.weights + row * sums.width;
    const float* from = input + taps.first * columns;
    float* to = output + row * columns;
    const Vec start = splat(taps.count == 0 ? empty : 0);
    int64_t i = 0;
    for (; i + 4 * kLanes <= columns; i += 4 * kLanes)
      sum_vectors<4>(taps.count, columns, weights, from + i, start, to + i, 0);
    for (; i < columns; i += kLanes) sum_vectors<1>(taps.count, columns, weights, from + i, start, to + i, columns - i);
  }
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {

void weighted_sums(const Cpu& cpu, const AxisTaps& sums, float empty, int64_t begin, int64_t end, int64_t columns,
                   const float* input, float* output) {
  PITH_SIMD(cpu, sum_rows)(sums, empty, begin, end, columns, input, output);
}

}  // namespace pith::kernels
#endif
