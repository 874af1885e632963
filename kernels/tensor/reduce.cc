#include "kernels/tensor/reduce.h"

#include <cmath>

#include "kernels/base/scalar.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/tensor/reduce.cc"
#include <hwy/foreach_target.h>

#include "kernels/base/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

// Sums restart this often, so that rounding errors do not grow with the length.
constexpr int64_t kRun = 256;

float sum_row(int64_t length, const float* input) {
  double total = 0;
  for (int64_t start = 0; start < length; start += kRun * kLanes) {
    const int64_t end = std::min(length, start + kRun * kLanes);
    Vec sum = hn::Zero(kTag);
    int64_t i = start;
    for (; i + kLanes <= end; i += kLanes) sum += load(input + i);
    if (i < end) sum += first_lanes(load(input + i), end - i, hn::Zero(kTag));
    total += hn::ReduceSum(kTag, sum);
  }
  return static_cast<float>(total);
}

template <typename Combine>
HWY_INLINE void reduce_columns(AxisView view, float identity, float divisor, const float* input, float* output,
                               Combine combine) {
  for (int64_t start = 0; start < view.length; start += kRun) {
    const int64_t end = std::min(view.length, start + kRun);
    for (int64_t column = 0; column < view.inner; column += kLanes) {
      Vec result = splat(identity);
      for (int64_t i = start; i < end; ++i) result = combine(result, load(input + i * view.inner + column));
      if (start > 0) result = combine(result, load(output + column));
      store_up_to(end == view.length ? result / splat(divisor) : result, output + column, view.inner - column);
    }
  }
}

template <typename Combine>
HWY_INLINE void reduce_extreme(AxisView view, float identity, const float* input, float* output, Combine combine) {
  if (view.inner > 1) return reduce_columns(view, identity, 1, input, output, combine);
  Vec parts[4] = {splat(identity), splat(identity), splat(identity), splat(identity)};
  int64_t i = 0;
  for (; i + 4 * kLanes <= view.length; i += 4 * kLanes) {
    for (int p = 0; p < 4; ++p) parts[p] = combine(parts[p], load(input + i + p * kLanes));
  }
  for (; i < view.length; i += kLanes)
    parts[0] = combine(parts[0], first_lanes(load(input + i), std::min(kLanes, view.length - i), splat(identity)));
  const Vec all = combine(combine(parts[0], parts[1]), combine(parts[2], parts[3]));
  *output = !hn::AllFalse(kTag, hn::IsNaN(all)) ? NAN
            : identity < 0                      ? hn::ReduceMax(kTag, all)
                                                : hn::ReduceMin(kTag, all);
}

void reduce_slices(ReduceKind kind, AxisView view, const float* input, float* output) {
  const float divisor = kind == ReduceKind::kMean ? static_cast<float>(view.length) : 1.0F;
  for (int64_t i = 0; i < view.outer; ++i, input += view.length * view.inner, output += view.inner) {
    if (kind == ReduceKind::kMax) {
      reduce_extreme(view, lowest<float>(), input, output, [](Vec a, Vec b) HWY_ATTR { return larger(a, b); });
    } else if (kind == ReduceKind::kMin) {
      reduce_extreme(view, highest<float>(), input, output, [](Vec a, Vec b) HWY_ATTR { return smaller(a, b); });
    } else if (view.inner > 1) {
      reduce_columns(view, 0, divisor, input, output, [](Vec a, Vec b) HWY_ATTR { return a + b; });
    } else {
      *output = sum_row(view.length, input) / divisor;
    }
  }
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {
namespace {

template <typename T>
T reduce_strided(ReduceKind kind, int64_t length, const T* input, int64_t step) {
  const auto fold = [&]<typename Total>(Total total, Total (*combine)(Total, Total)) {
    for (int64_t i = 0; i < length; ++i) total = combine(total, input[i * step]);
    return total;
  };
  using Wide = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
  switch (kind) {
    case ReduceKind::kMax: return fold(lowest<T>(), maximum<T>);
    case ReduceKind::kMin: return fold(highest<T>(), minimum<T>);
    case ReduceKind::kProduct: return fold(T{1}, times<T>);
    case ReduceKind::kSum: return static_cast<T>(fold(Wide{}, plus<Wide>));
    case ReduceKind::kMean: break;
  }
  if (std::is_integral_v<T> && length == 0) return 0;
  return static_cast<T>(fold(Wide{}, plus<Wide>) / static_cast<Wide>(length));
}

template <typename T>
int64_t find_extreme(int64_t length, const T* input, int64_t step, bool largest, bool last_of_ties) {
  int64_t best = 0;
  for (int64_t i = 1; i < length; ++i) {
    const T x = input[i * step];
    const T leader = input[best * step];
    const bool ties = x == leader || (is_nan(x) && is_nan(leader));
    if (ties ? last_of_ties : is_nan(x) || (largest ? x > leader : x < leader)) best = i;
  }
  return best;
}

// Calls visit(first input element, output element) for each line along the axis.
template <typename Visit>
void for_lines(AxisView view, const Visit& visit) {
  for (int64_t i = 0; i < view.outer; ++i) {
    for (int64_t j = 0; j < view.inner; ++j) visit(i * view.length * view.inner + j, i * view.inner + j);
  }
}

}  // namespace

void reduce(const Machine& machine, ReduceKind kind, Element element, AxisView view, const void* input, void* output) {
  if (element == Element::kFloat32 && view.length > 0 && kind != ReduceKind::kProduct) {
    machine.threads->for_ranges(view.outer, view.length * view.inner, [&](int, int64_t begin, int64_t end) {
      PITH_SIMD(machine.cpu, reduce_slices)(kind, {end - begin, view.length, view.inner},
                                            static_cast<const float*>(input) + begin * view.length * view.inner,
                                            static_cast<float*>(output) + begin * view.inner);
    });
    return;
  }
  with_number(element, [&]<typename T>(T) {
    for_lines(view, [&](int64_t from, int64_t to) {
      static_cast<T*>(output)[to] = reduce_strided(kind, view.length, static_cast<const T*>(input) + from, view.inner);
    });
  });
}

void arg_extreme(Element element, AxisView view, bool largest, bool last_of_ties, const void* input, int64_t* output) {
  with_number(element, [&]<typename T>(T) {
    for_lines(view, [&](int64_t from, int64_t to) {
      output[to] = find_extreme(view.length, static_cast<const T*>(input) + from, view.inner, largest, last_of_ties);
    });
  });
}

}  // namespace pith::kernels
#endif
