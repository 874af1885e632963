#include "kernels/tensor/normalize.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/tensor/normalize.cc"
#include <hwy/foreach_target.h>

#include "kernels/base/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

template <typename Term>
HWY_INLINE float mean_of(int64_t count, const float* input, Term term) {
  constexpr int64_t kRun = 256 * kLanes;  // Sums restart this often, so that rounding errors stay small.
  double total = 0;
  for (int64_t start = 0; start < count; start += kRun) {
    const int64_t end = std::min(count, start + kRun);
    Vec even = hn::Zero(kTag);
    Vec odd = even;
    int64_t i = start;
    for (; i + 2 * kLanes <= end; i += 2 * kLanes) {
      even += term(load(input + i));
      odd += term(load(input + i + kLanes));
    }
    for (; i < end; i += kLanes) even += first_lanes(term(load(input + i)), std::min(kLanes, end - i), hn::Zero(kTag));
    total += hn::ReduceSum(kTag, even + odd);
  }
  return static_cast<float>(total / static_cast<double>(count));
}

void normalize_rows(Normalization how, int64_t rows, const float* input, float* output) {
  const int64_t columns = how.columns;
  for (; rows > 0; --rows, input += columns, output += columns) {
    const float mean = how.centered ? mean_of(columns, input, [](Vec x) HWY_ATTR { return x; }) : 0.0F;
    const float variance =
        mean_of(columns, input, [mean](Vec x) HWY_ATTR { return (x - splat(mean)) * (x - splat(mean)); });
    const Vec factor = splat(1 / std::sqrt(variance + how.epsilon));
    for (int64_t i = 0; i < columns; i += kLanes) {
      Vec y = (load(input + i) - splat(mean)) * factor;
      if (how.scale != nullptr) y *= load(how.scale + i);
      if (how.bias != nullptr) y += load(how.bias + i);
      store_up_to(y, output + i, columns - i);
    }
  }
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {

void normalize(const Machine& machine, const Normalization& how, int64_t rows, const float* input, float* output) {
  machine.threads->for_ranges(rows, how.columns, [&](int, int64_t begin, int64_t end) {
    PITH_SIMD(machine.cpu, normalize_rows)(how, end - begin, input + begin * how.columns, output + begin * how.columns);
  });
}

}  // namespace pith::kernels
#endif
