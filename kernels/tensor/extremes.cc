// Elements become integer keys, of which the largest always wins. So one loop serves floats and integers, and maxima
// and minima, and has no cases for NaN. Four-byte elements are compared in vectors.
//
// TopK first finds a threshold: among the maxima of 2k disjoint groups, the k-th largest. At least k elements reach it,
// and seldom many more, and only those are sorted.
#include "kernels/tensor/extremes.h"

#include <bit>
#include <cstring>
#include <functional>
#include <numeric>

#include "kernels/base/scalar.h"
#include "kernels/tensor/short_lines.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/tensor/extremes.cc"
#include <hwy/foreach_target.h>

#include "kernels/tensor/math-inl.h"

#ifndef PITH_KERNELS_EXTREMES_ONCE_
#define PITH_KERNELS_EXTREMES_ONCE_
namespace pith::kernels {
namespace {

struct Order {
  bool is_float;
  bool largest;
  bool nan_wins;
  bool last_of_ties;
};

// Of two of these, the larger has the larger key, or else the earlier position.
constexpr int64_t ranked(int32_t key, int64_t position) { return key * (int64_t{1} << 32) + (UINT32_MAX - position); }

}  // namespace
}  // namespace pith::kernels
#endif

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

HWY_INLINE Integers integers(int64_t value) { return hn::Set(kIntegerTag, static_cast<int32_t>(value)); }
HWY_INLINE Integers load_integers(const int32_t* from) { return hn::LoadU(kIntegerTag, from); }

HWY_INLINE Integers load_keys(Order order, const float* from) {
  const Vec x = load(from);
  const Integers bits = hn::BitCast(kIntegerTag, x);
  const Integers flip = integers(order.largest ? 0 : -1);
  if (!order.is_float) return hn::Xor(bits, flip);
  const Integers sign = hn::BroadcastSignBit(bits);
  const Integers key = hn::Xor(hn::And(bits, integers(INT32_MAX)), sign) - sign;
  return hn::IfThenElse(hn::RebindMask(kIntegerTag, hn::IsNaN(x)), integers(order.nan_wins ? INT32_MAX : INT32_MIN),
                        hn::Xor(key, flip));
}

HWY_INLINE void challenge(Order order, Integers keys, Integers positions, Integers& best, Integers& best_positions) {
  const auto stays = order.last_of_ties ? hn::Lt(keys, best) : hn::Le(keys, best);
  best_positions = hn::IfThenElse(stays, best_positions, positions);
  best = hn::Max(best, keys);
}

// Lines of at least one vector. The last vector overlaps the one before it.
void find_in_lines(Order order, int64_t lines, int64_t length, const float* input, int64_t* output) {
  const Integers lanes = hn::Iota(kIntegerTag, 0);
  const int32_t flip = order.last_of_ties ? 0 : -1;
  for (; lines > 0; --lines, input += length) {
    Integers best = load_keys(order, input);
    Integers positions = lanes;
    for (int64_t next = kLanes; next < length; next += kLanes) {
      const int64_t i = std::min(next, length - kLanes);
      challenge(order, load_keys(order, input + i), lanes + integers(i), best, positions);
    }
    const auto wins = hn::Eq(best, hn::MaxOfLanes(kIntegerTag, best));
    *output++ = flip ^ hn::ReduceMax(kIntegerTag,
                                     hn::IfThenElse(wins, hn::Xor(positions, integers(flip)), integers(INT32_MIN)));
  }
}

// `keys` and `positions` have room for whole vectors.
void find_in_columns(Order order, int64_t rows, int64_t columns, int64_t stride, const float* input, int32_t* keys,
                     int32_t* positions) {
  std::fill_n(keys, round_up(columns, kLanes), INT32_MIN);
  std::fill_n(positions, round_up(columns, kLanes), 0);
  for (int64_t row = 0; row < rows; ++row, input += stride) {
    HWY_UNROLL(1)
    for (int64_t i = 0; i < columns; i += kLanes) {
      Integers best = load_integers(keys + i);
      Integers best_positions = load_integers(positions + i);
      challenge(order, load_keys(order, input + i), integers(row), best, best_positions);
      hn::StoreU(best, kIntegerTag, keys + i);
      hn::StoreU(best_positions, kIntegerTag, positions + i);
    }
  }
}

// Ranks the elements whose keys reach the threshold, and gives their number.
int64_t rank_from(Order order, int64_t length, const float* input, int32_t threshold, int64_t* ranks) {
  int64_t count = 0;
  for (int64_t i = 0; i < length; i += kLanes) {
    const Integers keys = load_keys(order, input + i);
    if (hn::AllTrue(kIntegerTag, hn::Lt(keys, integers(threshold)))) continue;
    int32_t lanes[kLanes];
    hn::StoreU(keys, kIntegerTag, lanes);
    HWY_UNROLL(1)
    for (int64_t lane = 0; lane < std::min(kLanes, length - i); ++lane) {
      ranks[count] = ranked(lanes[lane], i + lane);
      count += lanes[lane] >= threshold ? 1 : 0;
    }
  }
  return count;
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {
namespace {

bool fits_lanes(Element element, AxisView view) { return element_size(element) == 4 && view.length <= INT32_MAX; }

// The same keys, one at a time and for any type of number.
int64_t wide_key(Order order, Element element, const void* input, int64_t at) {
  return with_number(element, [&]<typename T>(T) {
    const T x = static_cast<const T*>(input)[at];
    if (is_nan(x)) return order.nan_wins ? INT64_MAX : INT64_MIN;
    int64_t key = 0;
    if constexpr (std::is_integral_v<T>) {
      key = x;
    } else {
      key = std::bit_cast<int64_t>(static_cast<double>(x));
      if (key < 0) key = -(key & INT64_MAX);
    }
    return order.largest ? key : ~key;
  });
}

void find_one_by_one(Order order, Element element, AxisView view, const void* input, int64_t* output) {
  for (int64_t line = 0; line < view.outer * view.inner; ++line) {
    const int64_t first = line / view.inner * view.length * view.inner + line % view.inner;
    int64_t best = INT64_MIN;
    int64_t position = 0;
    for (int64_t i = 0; i < view.length; ++i) {
      const int64_t key = wide_key(order, element, input, first + i * view.inner);
      position = key > best || (order.last_of_ties && key == best) ? i : position;
      best = std::max(best, key);
    }
    output[line] = position;
  }
}

void find_in_slices(const Cpu& cpu, Order order, AxisView view, const float* input, int64_t* output) {
  alignas(kAlignment) int32_t keys[kColumnsAtOnce];
  alignas(kAlignment) int32_t positions[kColumnsAtOnce];
  const int64_t length = view.length;
  const int64_t inner = view.inner;
  if (has_short_lines(view)) {
    for_transposed_slices(cpu, view, input, [&](int64_t first, int64_t count, const float* block) {
      PITH_SIMD(cpu, find_in_columns)(order, length, inner * count, inner * count, block, keys, positions);
      for (int64_t j = 0; j < inner; ++j) {
        for (int64_t i = 0; i < count; ++i) output[(first + i) * inner + j] = positions[j * count + i];
      }
    });
    return;
  }
  if (inner == 1) return PITH_SIMD(cpu, find_in_lines)(order, view.outer, length, input, output);
  for (int64_t slice = 0; slice < view.outer; ++slice) {
    for (int64_t first = 0; first < inner; first += kColumnsAtOnce) {
      const int64_t columns = std::min(kColumnsAtOnce, inner - first);
      PITH_SIMD(cpu, find_in_columns)(order, length, columns, inner, input + slice * length * inner + first, keys,
                                      positions);
      output = std::copy_n(positions, columns, output);
    }
  }
}

// Brings the k largest to the front, the last of them in its place, and all of them in order if `sorts`.
void select_largest(int64_t* ranks, int64_t count, int64_t k, bool sorts) {
  constexpr int64_t kFewComparisons = 400;  // Up to here, they take less time than a quicksort's mispredicted branches.
  if (k <= kFewComparisons / count) {
    for (int64_t i = 0; i < k; ++i) {
      int64_t best = ranks[i];
      for (int64_t j = i + 1; j < count; ++j) {
        const int64_t other = ranks[j];
        ranks[j] = std::min(best, other);
        best = std::max(best, other);
      }
      ranks[i] = best;
    }
    return;
  }
  if (!sorts || count > 2 * k) {
    std::nth_element(ranks, ranks + k - 1, ranks + count, std::greater());
    count = k;
  }
  if (sorts) std::sort(ranks, ranks + count, std::greater());
}

// Leaves the positions of the best k at the start of `ranks`. `spare` is room for as many floats as the line has.
void rank_line(const Cpu& cpu, Order order, int64_t length, int64_t k, const float* line, int64_t* ranks,
               int32_t* spare) {
  const int64_t groups = round_up(2 * k, cpu.lanes());
  int32_t threshold = INT32_MIN;
  if (2 * groups <= length) {
    PITH_SIMD(cpu, find_in_columns)(order, length / groups, groups, groups, line, spare, spare + groups);
    std::copy_n(spare, groups, ranks);
    select_largest(ranks, groups, k, false);
    threshold = static_cast<int32_t>(ranks[k - 1]);
  }
  select_largest(ranks, PITH_SIMD(cpu, rank_from)(order, length, line, threshold, ranks), k, true);
  for (int64_t i = 0; i < k; ++i) ranks[i] = UINT32_MAX - (ranks[i] & UINT32_MAX);
}

}  // namespace

void arg_extreme(const Machine& machine, Element element, AxisView view, bool largest, bool last_of_ties,
                 const void* input, int64_t* output) {
  const Order order = {element == Element::kFloat32, largest, true, last_of_ties};
  if (!fits_lanes(element, view)) return find_one_by_one(order, element, view, input, output);
  const int64_t slice = view.length * view.inner;
  machine.threads->for_ranges(view.outer, slice, [&](int, int64_t begin, int64_t end) {
    find_in_slices(machine.cpu, order, {end - begin, view.length, view.inner},
                   static_cast<const float*>(input) + begin * slice, output + begin * view.inner);
  });
}

int64_t top_k_scratch_bytes(int64_t length) { return 2 * padded_bytes<int64_t>(length); }

void top_k(const Cpu& cpu, Element element, AxisView view, int64_t k, bool largest, const void* input, void* values,
           int64_t* positions, std::byte* scratch) {
  const Order order = {element == Element::kFloat32, largest, largest, false};
  const auto [outer, length, inner] = view;
  const int64_t bytes = element_size(element);
  auto* ranks = take<int64_t>(scratch, length);
  for (int64_t line = 0; line < outer * inner; ++line) {
    const std::byte* x = static_cast<const std::byte*>(input) + (line / inner * length * inner + line % inner) * bytes;
    if (fits_lanes(element, view)) {
      auto* gathered = reinterpret_cast<float*>(scratch) + length;
      for (int64_t i = 0; inner > 1 && i < length; ++i) std::memcpy(gathered + i, x + i * inner * 4, 4);
      rank_line(cpu, order, length, k, inner > 1 ? gathered : reinterpret_cast<const float*>(x), ranks,
                reinterpret_cast<int32_t*>(scratch));
    } else {
      auto* keys = reinterpret_cast<int64_t*>(scratch);
      for (int64_t i = 0; i < length; ++i) keys[ranks[i] = i] = wide_key(order, element, x, i * inner);
      std::partial_sort(ranks, ranks + k, ranks + length,
                        [keys](int64_t i, int64_t j) { return keys[i] == keys[j] ? i < j : keys[i] > keys[j]; });
    }
    for (int64_t i = 0, at = line / inner * k * inner + line % inner; i < k; ++i, at += inner) {
      std::byte* value = static_cast<std::byte*>(values) + at * bytes;
      bytes == 4 ? std::memcpy(value, x + ranks[i] * inner * 4, 4) : std::memcpy(value, x + ranks[i] * inner * 8, 8);
      positions[at] = ranks[i];
    }
  }
}

}  // namespace pith::kernels
#endif
