#include "kernels/tensor/softmax.h"

#include <cmath>

#include "kernels/base/scalar.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/tensor/softmax.cc"
#include <hwy/foreach_target.h>

#include "kernels/tensor/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

// The maxima below may drop a NaN: it comes back through the sum.
void softmax_row(int64_t length, bool logarithm, const float* input, float* output) {
  const int64_t whole = length / kLanes * kLanes;
  const Vec tail = first_lanes(load(input + whole), length - whole, splat(lowest<float>()));
  Vec top = tail;
  for (int64_t i = 0; i < whole; i += kLanes) top = hn::Max(top, load(input + i));
  top = hn::MaxOfLanes(kTag, top);

  const Vec tail_powers = exp_of_nonpositive(tail - top);
  Vec sum = tail_powers;
  for (int64_t i = 0; i < whole; i += kLanes) {
    const Vec powers = exp_of_nonpositive(load(input + i) - top);
    if (!logarithm) store(powers, output + i);
    sum += powers;
  }
  const float total = hn::ReduceSum(kTag, sum);

  if (logarithm) {
    const Vec shift = splat(std::log(total));
    for (int64_t i = 0; i < length; i += kLanes) store_up_to(load(input + i) - top - shift, output + i, length - i);
    return;
  }
  const Vec scale = splat(1 / total);
  for (int64_t i = 0; i < whole; i += kLanes) store(load(output + i) * scale, output + i);
  if (whole < length) store_up_to(tail_powers * scale, output + whole, length - whole);
}

// Up to kLanes neighbouring columns at once.
void softmax_columns(AxisView view, int64_t columns, bool logarithm, const float* input, float* output) {
  const int64_t end = view.length * view.inner;
  Vec top = splat(lowest<float>());
  for (int64_t i = 0; i < end; i += view.inner) top = hn::Max(top, load(input + i));
  Vec sum = hn::Zero(kTag);
  for (int64_t i = 0; i < end; i += view.inner) sum += exp_of_nonpositive(load(input + i) - top);
  if (logarithm) {
    float lanes[kLanes];
    store(sum, lanes);
    for (float& lane : lanes) lane = std::log(lane);
    sum = load(lanes);
  }
  for (int64_t i = 0; i < end; i += view.inner) {
    const Vec shifted = load(input + i) - top;
    store_up_to(logarithm ? shifted - sum : exp_of_nonpositive(shifted) / sum, output + i, columns);
  }
}

void softmax_slices(AxisView view, bool logarithm, const float* input, float* output) {
  const int64_t slice = view.length * view.inner;
  for (int64_t start = 0; start < view.outer * slice; start += slice) {
    if (view.inner == 1) {
      softmax_row(view.length, logarithm, input + start, output + start);
      continue;
    }
    for (int64_t column = 0; column < view.inner; column += kLanes) {
      softmax_columns(view, view.inner - column, logarithm, input + start + column, output + start + column);
    }
  }
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {

void softmax(const Machine& machine, AxisView view, bool logarithm, const float* input, float* output) {
  const int64_t slice = view.length * view.inner;
  machine.threads->for_ranges(view.outer, slice, [&](int, int64_t begin, int64_t end) {
    PITH_SIMD(machine.cpu, softmax_slices)({end - begin, view.length, view.inner}, logarithm, input + begin * slice,
                                           output + begin * slice);
  });
}

}  // namespace pith::kernels
#endif
