// Vector helpers for our own kernels. Highway includes this once for each instruction set.
#if defined(PITH_KERNELS_SIMD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PITH_KERNELS_SIMD_INL_H_
#undef PITH_KERNELS_SIMD_INL_H_
#else
#define PITH_KERNELS_SIMD_INL_H_
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <atomic>

#include "kernels/base/dispatch.h"
#include "kernels/platform/armv7-inl.h"
#include "kernels/platform/compiler.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<float>;
using Vec = hn::Vec<Tag>;
inline constexpr Tag kTag;
inline constexpr int64_t kLanes = hn::MaxLanes(kTag);
inline constexpr int kRegisters = HWY_ARCH_ARM_A64 || HWY_TARGET == HWY_AVX3 ? 32 : 16;  // As Cpu says at run time.

HWY_INLINE Vec splat(float value) { return hn::Set(kTag, value); }
HWY_INLINE Vec load(const float* from) { return hn::LoadU(kTag, from); }
HWY_INLINE void store(Vec value, float* to) { hn::StoreU(value, kTag, to); }

// Stores the first `count` lanes, or all if there are fewer.
HWY_INLINE void store_up_to(Vec value, float* to, int64_t count) {
  if (HWY_LIKELY(count >= kLanes)) {
    store(value, to);
  } else {
    hn::StoreN(value, kTag, to, static_cast<size_t>(count));
  }
}

// Keeps the first `count` lanes, and sets the others to `filler`.
HWY_INLINE Vec first_lanes(Vec value, int64_t count, Vec filler) {
  return hn::IfThenElse(hn::FirstN(kTag, static_cast<size_t>(count)), value, filler);
}

// Stops the compiler from moving later loads above this point, where it would run out of registers.
HWY_INLINE void keep_order() { std::atomic_signal_fence(std::memory_order_seq_cst); }

// Stops the compiler from regrouping integer sums, which also costs registers.
template <typename V>
HWY_INLINE void keep_in_register([[maybe_unused]] V& sums) {
  PITH_PIN_VECTOR(sums.raw);
}

HWY_INLINE void fetch_to_second_level(uintptr_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie outside every object.
  const auto* pointer = reinterpret_cast<const char*>(address);
#if HWY_ARCH_X86
  _mm_prefetch(pointer, _MM_HINT_T1);
#else
  hwy::Prefetch(pointer);
#endif
}

// Bounds that keep a NaN in x.
#if HWY_ARCH_X86
HWY_INLINE Vec at_least(Vec x, Vec low) { return hn::Max(low, x); }
HWY_INLINE Vec at_most(Vec x, Vec high) { return hn::Min(high, x); }
#else
HWY_INLINE Vec at_least(Vec x, Vec low) { return Vec(vmaxq_f32(x.raw, low.raw)); }
HWY_INLINE Vec at_most(Vec x, Vec high) { return Vec(vminq_f32(x.raw, high.raw)); }
#endif
HWY_INLINE Vec clamp(Vec x, Vec low, Vec high) { return at_most(at_least(x, low), high); }

// Extremes that keep a NaN in either operand.
HWY_INLINE Vec larger(Vec a, Vec b) { return hn::Or(at_least(a, b), hn::VecFromMask(kTag, hn::IsNaN(b))); }
HWY_INLINE Vec smaller(Vec a, Vec b) { return hn::Or(at_most(a, b), hn::VecFromMask(kTag, hn::IsNaN(b))); }

// Joins four floats from each of the rows first, first + 4, first + 8, ... into one vector.
template <typename D, typename Row>
HWY_INLINE hn::Vec<D> load_quads(D tag, const Row& row, int64_t first) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return hn::LoadU(tag, row(first));
  } else {
    constexpr hn::Half<D> kHalf;
    const auto lower = load_quads(kHalf, row, first);
    const auto upper = load_quads(kHalf, row, first + static_cast<int64_t>(hn::MaxLanes(kHalf)));
    return hn::Combine(tag, upper, lower);
  }
}

// Transposes each 4x4 block that the vectors hold in the same 128 bits.
HWY_INLINE void transpose_quads(Vec (&v)[4]) {
  constexpr hn::Repartition<std::conditional_t<HWY_HAVE_FLOAT64, double, uint64_t>, Tag> kPairs;
  const auto low01 = hn::BitCast(kPairs, hn::InterleaveLower(kTag, v[0], v[1]));
  const auto low23 = hn::BitCast(kPairs, hn::InterleaveLower(kTag, v[2], v[3]));
  const auto high01 = hn::BitCast(kPairs, hn::InterleaveUpper(kTag, v[0], v[1]));
  const auto high23 = hn::BitCast(kPairs, hn::InterleaveUpper(kTag, v[2], v[3]));
  v[0] = hn::BitCast(kTag, hn::InterleaveLower(kPairs, low01, low23));
  v[1] = hn::BitCast(kTag, hn::InterleaveUpper(kPairs, low01, low23));
  v[2] = hn::BitCast(kTag, hn::InterleaveLower(kPairs, high01, high23));
  v[3] = hn::BitCast(kTag, hn::InterleaveUpper(kPairs, high01, high23));
}

// The sum of a vector's groups of four lanes.
template <typename D>
HWY_INLINE auto sum_of_quads(D tag, hn::Vec<D> value) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    static_cast<void>(tag);
    return value;
  } else {
    constexpr hn::Half<D> kHalf;
    return sum_of_quads(kHalf, hn::Add(hn::LowerHalf(kHalf, value), hn::UpperHalf(kHalf, value)));
  }
}

// Each vector's sum, as one vector of four. It uses them up.
HWY_INLINE auto sums_of_lanes(Vec (&v)[4]) {
  transpose_quads(v);
  return sum_of_quads(kTag, (v[0] + v[1]) + (v[2] + v[3]));
}

// Reads four floats at each of row(0) to row(kLanes - 1), and gives them as four columns.
template <typename Row>
HWY_INLINE void load_columns(const Row& row, Vec (&columns)[4]) {
  HWY_UNROLL(4)
  for (int i = 0; i < 4; ++i) columns[i] = load_quads(kTag, row, i);
  transpose_quads(columns);
}

// The most columns that load_columns() gives at once. Wider pieces take fewer instructions, but more registers.
inline constexpr int kMostColumns = HWY_TARGET == HWY_AVX3 ? 8 : 4;

#if HWY_TARGET == HWY_AVX3
template <typename Row>
HWY_INLINE void load_columns(const Row& row, Vec (&columns)[8]) {
  constexpr hn::Half<Tag> kHalf;
  constexpr int32_t kEvenQuads[] = {0, 1, 2, 3, 16, 17, 18, 19, 8, 9, 10, 11, 24, 25, 26, 27};
  constexpr int32_t kOddQuads[] = {4, 5, 6, 7, 20, 21, 22, 23, 12, 13, 14, 15, 28, 29, 30, 31};
  const auto pair = [&](int i)
                        HWY_ATTR { return hn::Combine(kTag, hn::LoadU(kHalf, row(i + 8)), hn::LoadU(kHalf, row(i))); };
  Vec upper[] = {pair(0), pair(1), pair(2), pair(3)};
  Vec lower[] = {pair(4), pair(5), pair(6), pair(7)};
  transpose_quads(upper);
  transpose_quads(lower);
  HWY_UNROLL(4)
  for (int i = 0; i < 4; ++i) {
    columns[i] = hn::TwoTablesLookupLanes(kTag, upper[i], lower[i], hn::SetTableIndices(kTag, kEvenQuads));
    columns[4 + i] = hn::TwoTablesLookupLanes(kTag, upper[i], lower[i], hn::SetTableIndices(kTag, kOddQuads));
  }
}
#endif

}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
