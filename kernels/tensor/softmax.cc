#include "kernels/tensor/softmax.h"

#include <cmath>

#include "kernels/base/scalar.h"
#include "kernels/tensor/short_lines.h"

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
    HWY_UNROLL(1)
    for (int64_t i = 0; i < whole; i += kLanes) sum.add(load(input + i) - top);
    const Vec shift = log1p(splat(hn::ReduceSum(kTag, sum.ones) - 1 + hn::ReduceSum(kTag, sum.others)));
    HWY_UNROLL(1)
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

// Up to kColumnsAtOnce neighbouring lines, row by row.
void softmax_columns(int64_t rows, int64_t columns, int64_t stride, bool logarithm, const float* input, float* output) {
  float tops[kColumnsAtOnce];
  float ones[kColumnsAtOnce];
  float sums[kColumnsAtOnce];
  const auto each_column = [=](auto visit) HWY_ATTR {
    HWY_UNROLL(1)
    for (int64_t i = 0; i < columns; i += kLanes) visit(i);
  };
  const auto each_vector = [=](auto visit) HWY_ATTR {
    HWY_UNROLL(1)
    for (int64_t row = 0; row < rows; ++row) each_column([&](int64_t i) HWY_ATTR { visit(i, row * stride + i); });
  };
  each_column([&](int64_t i) HWY_ATTR {
    store(splat(lowest<float>()), tops + i);
    store(splat(-1.0F), ones + i);
    store(hn::Zero(kTag), sums + i);
  });
  each_vector([&](int64_t i, int64_t at) HWY_ATTR { store(hn::Max(load(tops + i), load(input + at)), tops + i); });
  if (logarithm) {
    each_vector([&](int64_t i, int64_t at) HWY_ATTR {
      PowerSum sum = {load(ones + i), load(sums + i)};
      sum.add(load(input + at) - load(tops + i));
      store(sum.ones, ones + i);
      store(sum.others, sums + i);
    });
  } else {
    each_vector([&](int64_t i, int64_t at) HWY_ATTR {
      const Vec powers = exp_of_nonpositive(load(input + at) - load(tops + i));
      store_up_to(powers, output + at, columns - i);
      store(load(sums + i) + powers, sums + i);
    });
  }
  each_column([&](int64_t i) HWY_ATTR {
    store(logarithm ? log1p(load(ones + i) + load(sums + i)) : splat(1.0F) / load(sums + i), sums + i);
  });
  each_vector([&](int64_t i, int64_t at) HWY_ATTR {
    store_up_to(logarithm ? load(input + at) - load(tops + i) - load(sums + i) : load(output + at) * load(sums + i),
                output + at, columns - i);
  });
}

void softmax_rows(int64_t rows, int64_t length, bool logarithm, const float* input, float* output) {
  for (int64_t start = 0; start < rows * length; start += length)
    softmax_row(length, logarithm, input + start, output + start);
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
  if (slice == 0) return;
  const Cpu& cpu = machine.cpu;
  const int64_t strips = divide_up(view.inner, kColumnsAtOnce);
  machine.threads->for_ranges(view.outer * strips, slice / strips, [&](int, int64_t begin, int64_t end) {
    if (has_short_lines(view)) {
      for_transposed_slices(cpu, {end - begin, view.length, view.inner}, input + begin * slice,
                            [&](int64_t first, int64_t count, float* block) {
                              PITH_SIMD(cpu, softmax_columns)(view.length, view.inner * count, view.inner * count,
                                                              logarithm, block, block);
                              transpose(cpu, slice, count, block, count, output + (begin + first) * slice, slice);
                            });
    } else if (view.inner == 1) {
      PITH_SIMD(cpu, softmax_rows)(end - begin, slice, logarithm, input + begin * slice, output + begin * slice);
    } else {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t first = i % strips * kColumnsAtOnce;
        const int64_t at = i / strips * slice + first;
        PITH_SIMD(cpu, softmax_columns)(view.length, std::min(kColumnsAtOnce, view.inner - first), view.inner,
                                        logarithm, input + at, output + at);
      }
    }
  });
}

}  // namespace pith::kernels
#endif
