#include "kernels/integer/reduce.h"

#include "kernels/base/scalar.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer/reduce.cc"
#include <hwy/foreach_target.h>

#include "kernels/base/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

constexpr hn::Repartition<uint16_t, Tag> kWords;
constexpr int64_t kWordLanes = 2 * kLanes;
constexpr int64_t kMostRows = 256;  // So many bytes cannot overflow a word.

// Takes each of `columns` columns, made unsigned, into its total.
HWY_NOINLINE void take_columns(bool is_max, int32_t offset, int64_t rows, int64_t columns, int64_t stride,
                               const uint8_t* input, int64_t* totals) {
  const auto flip = hn::Set(kWords, static_cast<uint16_t>(offset));
  for (int64_t top = 0; top < rows; top += kMostRows) {
    for (int64_t left = 0; left < columns; left += kWordLanes) {
      auto sums = hn::Zero(kWords);
      auto maxima = hn::Zero(kWords);
      HWY_UNROLL(2)
      for (int64_t row = top; row < std::min(rows, top + kMostRows); ++row) {
        const auto bytes = hn::LoadU(hn::Rebind<uint8_t, decltype(kWords)>(), input + row * stride + left);
        const auto words = hn::Xor(hn::PromoteTo(kWords, bytes), flip);
        sums = sums + words;
        maxima = hn::Max(maxima, words);
      }
      uint16_t lanes[kWordLanes];
      hn::StoreU(is_max ? maxima : sums, kWords, lanes);
      HWY_UNROLL(1)
      for (int64_t i = 0; i < std::min(kWordLanes, columns - left); ++i)
        totals[left + i] = is_max ? std::max<int64_t>(totals[left + i], lanes[i]) : totals[left + i] + lanes[i];
    }
  }
}

// The same for one run of values, which is folded into columns first.
int64_t total_of_run(bool is_max, int32_t offset, int64_t count, const uint8_t* input) {
  int64_t totals[kWordLanes] = {};
  take_columns(is_max, offset, count / kWordLanes, kWordLanes, kWordLanes, input, totals);
  take_columns(is_max, offset, 1, count % kWordLanes, 0, input + count / kWordLanes * kWordLanes, totals);
  int64_t total = 0;
  for (const int64_t part : totals) total = is_max ? std::max(total, part) : total + part;
  return total;
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {

void reduce_quantized(const Machine& machine, const IntegerReduction& reduction, const uint8_t* input, void* output) {
  constexpr int64_t kBlock = 128;  // Columns. With 256 rows they fit a first-level cache.
  const Cpu& cpu = machine.cpu;
  const AxisView view = reduction.view;
  const Quantization& from = reduction.from;
  const bool is_max = reduction.kind == ReduceKind::kMax;
  const int64_t zero = (from.zero_point + from.offset()) * (is_max ? 1 : view.length);
  const float divisor = reduction.kind == ReduceKind::kMean ? static_cast<float>(view.length) : 1;
  const int64_t blocks = divide_up(view.inner, kBlock);
  const auto work = [&](int, int64_t begin, int64_t end) {
    int64_t totals[kBlock];
    float results[kBlock + kSlack / sizeof(float)] = {};
    for (int64_t item = begin; item < end; ++item) {
      const int64_t left = item % blocks * kBlock;
      const int64_t count = std::min(kBlock, view.inner - left);
      const uint8_t* first = input + item / blocks * view.length * view.inner + (view.length > 0 ? left : 0);
      std::fill_n(totals, count, 0);
      if (view.inner == 1) {
        totals[0] = PITH_SIMD(cpu, total_of_run)(is_max, from.offset(), view.length, first);
      } else {
        PITH_SIMD(cpu, take_columns)(is_max, from.offset(), view.length, count, view.inner, first, totals);
      }
      for (int64_t i = 0; i < count; ++i) results[i] = static_cast<float>(totals[i] - zero) * from.scale / divisor;
      if (is_max && view.length == 0) std::fill_n(results, count, lowest<float>());
      write_results(cpu, reduction.to, count, results, output, item / blocks * view.inner + left);
    }
  };
  machine.threads->for_ranges(view.outer * blocks, view.length * std::min(view.inner, kBlock) / 4, work);
}

}  // namespace pith::kernels
#endif
