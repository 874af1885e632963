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

// A sum of e^shifted, for shifted <= 0. The ones are counted apart, because a logarithm would lose what is tiny beside
// them.
struct PowerSum {
  Vec ones;
  Vec others;

  HWY_INLINE void add(Vec shifted) {
    const auto is_top = hn::Eq(shifted, hn::Zero(kTag));
    ones += hn::IfThenElseZero(is_top, splat(1.0F));
    others += hn::IfThenZeroElse(is_top, exp_of_nonpositive(shifted));
  }
};

// The maxima below may drop a NaN: it comes back through the sum.
void softmax_row(int64_t length, bool logarithm, const float* input, float* output) {
  const int64_t whole = length / kLanes * kLanes;
  const Vec tail = first_lanes(load(input + whole), length - whole, splat(lowest<float>()));
  Vec top = tail;
  for (int64_t i = 0; i < whole; i += kLanes) top = hn::Max(top, load(input + i));
  top = hn::MaxOfLanes(kTag, top);

  if (logarithm) {
    PowerSum sum = {hn::Zero(kTag), hn::Zero(kTag)};
    sum.add(tail - top);
    for (int64_t i = 0; i < whole; i += kLanes) sum.add(load(input + i) - top);
    const Vec shift = splat(std::log1p(hn::ReduceSum(kTag, sum.ones) - 1 + hn::ReduceSum(kTag, sum.others)));
    for (int64_t i = 0; i < length; i += kLanes) store_up_to(load(input + i) - top - shift, output + i, length - i);
    return;
  }
  const Vec tail_powers = exp_of_nonpositive(tail - top);
  Vec sum = tail_powers;
  for (int64_t i = 0; i < whole; i += kLanes) {
    const Vec powers = exp_of_nonpositive(load(input + i) - top);
    store(powers, output + i);
    sum += powers;
  }
  const Vec scale = splat(1 / hn::ReduceSum(kTag, sum));
  for (int64_t i = 0; i < whole; i += kLanes) store(load(output + i) * scale, output + i);
  if (whole < length) store_up_to(tail_powers * scale, output + whole, length - whole);
}

// Up to kLanes neighbouring columns at once.
void softmax_columns(AxisView view, int64_t columns, bool logarithm, const float* input, float* output) {
  const int64_t end = view.length * view.inner;
  Vec top = splat(lowest<float>());
  for (int64_t i = 0; i < end; i += view.inner) top = hn::Max(top, load(input + i));
  PowerSum powers = {hn::Zero(kTag), hn::Zero(kTag)};
  for (int64_t i = 0; i < end; i += view.inner) powers.add(load(input + i) - top);
  Vec sum = powers.ones + powers.others;
  if (logarithm) {
    float lanes[kLanes];
    store(powers.ones - splat(1.0F) + powers.others, lanes);
    for (float& lane : lanes) lane = std::log1p(lane);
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

void softmax(AxisView view, bool logarithm, const double* input, double* output) {
  for (int64_t line = 0; line < view.outer * view.inner; ++line) {
    const int64_t first = line / view.inner * view.length * view.inner + line % view.inner;
    const int64_t end = first + view.length * view.inner;
    int64_t best = first;
    for (int64_t i = first; i < end; i += view.inner) best = input[i] > input[best] ? i : best;
    const double top = input[best];
    double others = top - top;  // NOLINT(misc-redundant-expression): NaN unless it is finite.
    for (int64_t i = first; i < end; i += view.inner) others += i == best ? 0 : std::exp(input[i] - top);
    for (int64_t i = first; i < end; i += view.inner) {
      output[i] = logarithm ? input[i] - top - std::log1p(others) : std::exp(input[i] - top) / (1 + others);
    }
  }
}

void softmax(const Machine& machine, AxisView view, bool logarithm, const float* input, float* output) {
  const int64_t slice = view.length * view.inner;
  machine.threads->for_ranges(view.outer, slice, [&](int, int64_t begin, int64_t end) {
    PITH_SIMD(machine.cpu, softmax_slices)({end - begin, view.length, view.inner}, logarithm, input + begin * slice,
                                           output + begin * slice);
  });
}

}  // namespace pith::kernels
#endif
