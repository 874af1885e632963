// A float32 line that lies along memory is folded in a vector. Lines that lie side by side are folded row by row into a
// strip of running results. Where they are too few to fill vectors, 16 rows are first taken for one.
#include "kernels/tensor/reduce.h"

#include <cmath>

#include "kernels/base/scalar.h"
#include "kernels/tensor/short_lines.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/tensor/reduce.cc"
#include <hwy/foreach_target.h>

#include "kernels/base/simd-inl.h"

#ifndef PITH_KERNELS_REDUCE_ONCE_
#define PITH_KERNELS_REDUCE_ONCE_
namespace pith::kernels {
namespace {

// A minimum is the maximum of the negated elements, negated again.
enum class Fold : uint8_t { kSum, kSquares, kMax, kNegatedMax };

// Sums restart after this many terms, so that rounding errors do not grow with the length.
constexpr int64_t kTermsInARun = 256;

}  // namespace
}  // namespace pith::kernels
#endif

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

// `parameter` is the centre of squares, or the sign bit that a maximum flips.
template <Fold kFold>
HWY_INLINE Vec term(const float* x, Vec parameter) {
  if constexpr (kFold == Fold::kSum) return load(x);
  if constexpr (kFold == Fold::kMax) return hn::Xor(load(x), parameter);
  const Vec distance = load(x) - parameter;
  return distance * distance;
}

// A maximum's two operands are tested for NaN at once, by `unordered`.
template <Fold kFold>
HWY_INLINE Vec four_terms(const float* x, int64_t step, Vec parameter) {
  const Vec a = term<kFold>(x, parameter);
  const Vec b = term<kFold>(x + step, parameter);
  const Vec c = term<kFold>(x + 2 * step, parameter);
  const Vec d = term<kFold>(x + 3 * step, parameter);
  if constexpr (kFold != Fold::kMax) return (a + b) + (c + d);
  const auto unordered = hn::Or(hn::IsEitherNaN(a, b), hn::IsEitherNaN(c, d));
  return hn::Or(hn::Max(hn::Max(a, b), hn::Max(c, d)), hn::VecFromMask(kTag, unordered));
}

template <Fold kFold>
HWY_INLINE Vec join(Vec a, Vec b) {
  return kFold == Fold::kMax ? larger(b, a) : a + b;
}

// At least one whole vector. The last one overlaps those before it.
template <Fold kFold>
HWY_INLINE float fold_run(int64_t length, const float* input, Vec parameter) {
  const int64_t last = (length - 1) / kLanes * kLanes;
  Vec result = term<kFold>(input + length - kLanes, parameter);
  if (kFold != Fold::kMax)
    result = hn::IfThenZeroElse(hn::FirstN(kTag, static_cast<size_t>(last + kLanes - length)), result);
  int64_t i = 0;
  HWY_UNROLL(1)
  for (; i + 4 * kLanes <= last; i += 4 * kLanes)
    result = join<kFold>(result, four_terms<kFold>(input + i, kLanes, parameter));
  HWY_UNROLL(1)
  for (; i < last; i += kLanes) result = join<kFold>(result, term<kFold>(input + i, parameter));
  if (kFold != Fold::kMax) return hn::ReduceSum(kTag, result);
  return hn::AllFalse(kTag, hn::IsNaN(result)) ? hn::ReduceMax(kTag, result) : NAN;
}

void fold_lines(Fold fold, int64_t lines, int64_t length, const float* input, const float* centre, float* output) {
  constexpr int64_t kRun = kTermsInARun * kLanes;
  for (int64_t line = 0; line < lines; ++line, input += length) {
    if (fold >= Fold::kMax) {
      output[line] = fold_run<Fold::kMax>(length, input, splat(fold == Fold::kMax ? 0.0F : -0.0F));
      continue;
    }
    double total = 0;
    for (int64_t start = 0, count = 0; start < length; start += count) {
      count = length - start < 2 * kRun ? length - start : kRun;
      total += fold == Fold::kSum
                   ? fold_run<Fold::kSum>(count, input + start, hn::Zero(kTag))
                   : fold_run<Fold::kSquares>(count, input + start, splat(centre != nullptr ? centre[line] : 0));
    }
    output[line] = static_cast<float>(total);
  }
}

template <Fold kFold>
HWY_INLINE void fold_rows_as(int64_t rows, int64_t columns, int64_t stride, const float* input, const float* centre,
                             Vec flip, float* results) {
  const auto parameter = [&](int64_t i) HWY_ATTR { return kFold == Fold::kSquares ? load(centre + i) : flip; };
  HWY_UNROLL(1)
  for (; rows >= 4; rows -= 4, input += 4 * stride) {
    HWY_UNROLL(1)
    for (int64_t i = 0; i < columns; i += kLanes)
      store(join<kFold>(load(results + i), four_terms<kFold>(input + i, stride, parameter(i))), results + i);
  }
  HWY_UNROLL(1)
  for (; rows > 0; --rows, input += stride) {
    HWY_UNROLL(1)
    for (int64_t i = 0; i < columns; i += kLanes)
      store(join<kFold>(load(results + i), term<kFold>(input + i, parameter(i))), results + i);
  }
}

// Folds the rows into `results`, which has room for whole vectors. `restarts` gives those the identity first.
void fold_rows(Fold fold, int64_t rows, int64_t columns, int64_t stride, const float* input, const float* centre,
               bool restarts, float* results) {
  const Vec identity = splat(fold >= Fold::kMax ? lowest<float>() : 0.0F);
  HWY_UNROLL(1)
  for (int64_t i = 0; restarts && i < columns; i += kLanes) store(identity, results + i);
  const Vec flip = splat(fold == Fold::kNegatedMax ? -0.0F : 0.0F);
  if (fold == Fold::kSum) return fold_rows_as<Fold::kSum>(rows, columns, stride, input, centre, flip, results);
  if (fold == Fold::kSquares) return fold_rows_as<Fold::kSquares>(rows, columns, stride, input, centre, flip, results);
  fold_rows_as<Fold::kMax>(rows, columns, stride, input, centre, flip, results);
}

void divide_all(int64_t count, const float* from, float divisor, float* to) {
  HWY_UNROLL(1)
  for (int64_t i = 0; i < count; i += kLanes) store_up_to(load(from + i) / splat(divisor), to + i, count - i);
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {
namespace {

struct FloatReduction {
  const Cpu& cpu;
  Fold fold;
  AxisView view;
  float divisor;
  const float* input;
  const float* centre;
  float* output;

  // For results that are already folded once.
  [[nodiscard]] Fold again() const { return fold >= Fold::kMax ? Fold::kMax : Fold::kSum; }

  void rows(int64_t count, int64_t columns, int64_t stride, const float* from, const float* centres,
            float* results) const {
    alignas(kAlignment) float run[kColumnsAtOnce];
    const auto fold_some = PITH_SIMD(cpu, fold_rows);
    fold_some(fold, std::min(count, kTermsInARun), columns, stride, from, centres, true, results);
    for (int64_t row = kTermsInARun; row < count; row += kTermsInARun) {
      fold_some(fold, std::min(count - row, kTermsInARun), columns, stride, from + row * stride, centres, true, run);
      fold_some(again(), 1, columns, 0, run, nullptr, false, results);
    }
  }

  // Up to kColumnsAtOnce neighbouring lines of one slice.
  void strip(int64_t slice, int64_t first) const {
    alignas(kAlignment) float centres[kColumnsAtOnce];
    alignas(kAlignment) float wide[kColumnsAtOnce + kWidestVector];
    alignas(kAlignment) float results[kColumnsAtOnce];
    const auto [outer, length, inner] = view;
    const int64_t columns = std::min(kColumnsAtOnce, inner - first);
    const float* from = input + slice * length * inner + first;
    const bool widens = inner * kWidestVector <= kColumnsAtOnce && length >= 8 * kWidestVector;
    for (int64_t copy = 0; fold == Fold::kSquares && copy < (widens ? kWidestVector : 1); ++copy) {
      if (centre == nullptr) std::fill_n(centres + copy * columns, columns, 0.0F);
      if (centre != nullptr) std::copy_n(centre + slice * inner + first, columns, centres + copy * columns);
    }
    const int64_t widened = widens ? length / kWidestVector * kWidestVector : 0;
    rows(length - widened, columns, inner, from + widened * inner, centres, results);
    if (widens) {
      rows(length / kWidestVector, kWidestVector * inner, kWidestVector * inner, from, centres, wide);
      PITH_SIMD(cpu, fold_rows)(again(), kWidestVector, inner, inner, wide, nullptr, false, results);
    }
    PITH_SIMD(cpu, divide_all)(columns, results, divisor, output + slice * inner + first);
  }

  void short_lines(int64_t begin, int64_t end) const {
    alignas(kAlignment) float centres[kColumnsAtOnce];
    alignas(kAlignment) float results[kColumnsAtOnce + kWidestVector];
    if (fold == Fold::kSquares) std::ranges::fill(centres, 0.0F);
    const int64_t inner = view.inner;
    for_transposed_slices(cpu, {end - begin, view.length, inner}, input + begin * view.length * inner,
                          [&](int64_t first, int64_t count, const float* block) {
                            const int64_t at = (begin + first) * inner;
                            if (centre != nullptr) transpose(cpu, count, inner, centre + at, inner, centres, count);
                            rows(view.length, inner * count, inner * count, block, centres, results);
                            PITH_SIMD(cpu, divide_all)(inner * count, results, divisor, results);
                            transpose(cpu, inner, count, results, count, output + at, inner);
                          });
  }

  void run(Threads& threads) const {
    const int64_t strips = divide_up(view.inner, kColumnsAtOnce);
    threads.for_ranges(view.outer * strips, view.length * view.inner / strips, [&](int, int64_t begin, int64_t end) {
      if (has_short_lines(view)) return short_lines(begin, end);
      for (int64_t i = begin; view.inner > 1 && i < end; ++i) strip(i / strips, i % strips * kColumnsAtOnce);
      if (view.inner > 1) return;
      PITH_SIMD(cpu, fold_lines)(fold, end - begin, view.length, input + begin * view.length,
                                 centre != nullptr ? centre + begin : nullptr, output + begin);
      PITH_SIMD(cpu, divide_all)(end - begin, output + begin, divisor, output + begin);
    });
  }
};

float divisor_of(ReduceKind kind, AxisView view) {
  return kind == ReduceKind::kMean ? static_cast<float>(view.length) : kind == ReduceKind::kMin ? -1.0F : 1.0F;
}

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

}  // namespace

void reduce(const Machine& machine, ReduceKind kind, Element element, AxisView view, const void* input, void* output) {
  if (view.outer * view.inner == 0) return;
  if (element == Element::kFloat32 && view.length > 0 && kind != ReduceKind::kProduct) {
    const Fold fold = kind == ReduceKind::kMax ? Fold::kMax : kind == ReduceKind::kMin ? Fold::kNegatedMax : Fold::kSum;
    FloatReduction{machine.cpu,
                   fold,
                   view,
                   divisor_of(kind, view),
                   static_cast<const float*>(input),
                   nullptr,
                   static_cast<float*>(output)}
        .run(*machine.threads);
    return;
  }
  with_number(element, [&]<typename T>(T) {
    for (int64_t i = 0; i < view.outer; ++i) {
      for (int64_t j = 0; j < view.inner; ++j) {
        static_cast<T*>(output)[i * view.inner + j] = reduce_strided(
            kind, view.length, static_cast<const T*>(input) + i * view.length * view.inner + j, view.inner);
      }
    }
  });
}

void reduce_squares(const Machine& machine, ReduceKind kind, AxisView view, const float* input, const float* centre,
                    float* output) {
  FloatReduction{machine.cpu, Fold::kSquares, view, divisor_of(kind, view), input, centre, output}.run(
      *machine.threads);
}

}  // namespace pith::kernels
#endif
