#include "kernels/tensor/normalize.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/tensor/normalize.cc"
#include <hwy/foreach_target.h>

#include "kernels/base/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

struct Moments {
  double mean;
  double mean_square;
};

// Of the distances from `centre`.
HWY_INLINE Moments moments_around(float centre, int64_t count, const float* input) {
  constexpr int64_t kRun = 256 * kLanes;  // Sums restart this often, so that rounding errors stay small.
  Moments totals = {};
  for (int64_t start = 0; start < count; start += kRun) {
    const int64_t end = std::min(count, start + kRun);
    Vec sums[2] = {hn::Zero(kTag), hn::Zero(kTag)};
    Vec squares[2] = {hn::Zero(kTag), hn::Zero(kTag)};
    const auto add = [&](int half, Vec distance) HWY_ATTR {
      sums[half] += distance;
      squares[half] = hn::MulAdd(distance, distance, squares[half]);
    };
    int64_t i = start;
    for (; i + 2 * kLanes <= end; i += 2 * kLanes) {
      add(0, load(input + i) - splat(centre));
      add(1, load(input + i + kLanes) - splat(centre));
    }
    for (; i < end; i += kLanes)
      add(0, first_lanes(load(input + i) - splat(centre), std::min(kLanes, end - i), hn::Zero(kTag)));
    totals.mean += hn::ReduceSum(kTag, sums[0] + sums[1]);
    totals.mean_square += hn::ReduceSum(kTag, squares[0] + squares[1]);
  }
  return {totals.mean / static_cast<double>(count), totals.mean_square / static_cast<double>(count)};
}

// The corrected two-pass algorithm: the second pass also finds what the first one's mean is off by. Without that, a
// flat row's tiny deviation would magnify the last bit of its mean.
//
// Several rows take each pass before the next, since a short one would spend its time waiting for its own sums.
void normalize_rows(Normalization how, int64_t rows, const float* input, float* output) {
  constexpr int64_t kMostRows = 16;
  constexpr int64_t kBlockFloats = 2048;  // They stay in the L1 cache from pass to pass.
  const int64_t columns = how.columns;
  const int64_t block = std::clamp<int64_t>(kBlockFloats / (columns + 1), 1, kMostRows);
  float means[kMostRows] = {};
  float corrections[kMostRows];
  float factors[kMostRows];
  for (; rows > 0; rows -= block) {
    const int64_t count = std::min(block, rows);
    HWY_UNROLL(1)
    for (int64_t r = 0; how.centered && r < count; ++r)
      means[r] = static_cast<float>(moments_around(0, columns, input + r * columns).mean);
    HWY_UNROLL(1)
    for (int64_t r = 0; r < count; ++r) {
      const Moments around = moments_around(means[r], columns, input + r * columns);
      const double correction = how.centered ? around.mean : 0;
      const auto variance = static_cast<float>(std::max(around.mean_square - correction * correction, 0.0));
      corrections[r] = static_cast<float>(correction);
      factors[r] = 1 / std::sqrt(variance + how.epsilon);
    }
    HWY_UNROLL(1)
    for (int64_t r = 0; r < count; ++r, input += columns, output += columns) {
      const Vec mean = splat(means[r]);
      const Vec correction = splat(corrections[r]);
      const Vec factor = splat(factors[r]);
      for (int64_t i = 0; i < columns; i += kLanes) {
        Vec y = (load(input + i) - mean - correction) * factor;
        if (how.scale != nullptr) y *= load(how.scale + i);
        if (how.bias != nullptr) y += load(how.bias + i);
        store_up_to(y, output + i, columns - i);
      }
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
