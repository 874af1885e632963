#include "kernels/tensor/weighted_sum.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/tensor/weighted_sum.cc"
#include <hwy/foreach_target.h>

#include "kernels/base/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

void sum_rows(int64_t rows, int64_t columns, const float* weights, const float* input, float* output) {
  for (int64_t i = 0; i < columns; i += kLanes) {
    Vec sum = hn::Zero(kTag);
    for (int64_t row = 0; row < rows; ++row)
      sum = hn::MulAdd(splat(weights[row]), load(input + row * columns + i), sum);
    store_up_to(sum, output + i, columns - i);
  }
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {

void weighted_sum(const Cpu& cpu, int64_t rows, int64_t columns, const float* weights, const float* input,
                  float* output) {
  PITH_SIMD(cpu, sum_rows)(rows, columns, weights, input, output);
}

}  // namespace pith::kernels
#endif
