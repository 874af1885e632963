// Vectors of floats to and from 8-bit levels. Highway includes this once for each instruction set.
#if defined(PITH_KERNELS_LEVELS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PITH_KERNELS_LEVELS_INL_H_
#undef PITH_KERNELS_LEVELS_INL_H_
#else
#define PITH_KERNELS_LEVELS_INL_H_
#endif

#include "kernels/base/epilogue.h"
#include "kernels/base/simd-inl.h"
#include "kernels/integer/levels.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {

inline constexpr hn::Rebind<int32_t, Tag> kIntegers;
inline constexpr hn::Rebind<uint8_t, Tag> kLevels;
using Integers = hn::Vec<hn::Rebind<int32_t, Tag>>;

// Gives each level's distance from zero.
class LevelReader {
 public:
  HWY_INLINE explicit LevelReader(const Levels& levels)
      : offset_(static_cast<uint8_t>(levels.offset())), zero_(levels.zero + levels.offset()) {}

  HWY_INLINE Vec operator()(const uint8_t* from) const {
    const auto unsigned_levels = hn::Xor(hn::LoadU(kLevels, from), hn::Set(kLevels, offset_));
    return hn::ConvertTo(kTag, hn::PromoteTo(kIntegers, unsigned_levels) - hn::Set(kIntegers, zero_));
  }

 private:
  uint8_t offset_;
  int32_t zero_;
};

// Takes numbers in steps of the scale, and clamps, rounds and stores them.
class LevelWriter {
 public:
  HWY_INLINE explicit LevelWriter(const Levels& levels, Bounds bounds = {}) : zero_(levels.zero) {
    const auto least = static_cast<float>(-levels.offset() - levels.zero);
    const auto limited = [&](float bound) { return std::max(least, std::min(least + 255, bound / levels.scale)); };
    low_ = bounds.low == Bounds().low ? least : limited(bounds.low);
    high_ = bounds.high == Bounds().high ? least + 255 : limited(bounds.high);
  }

  HWY_INLINE void operator()(Vec steps, uint8_t* to, int64_t count) const {
    const auto levels = hn::TruncateTo(kLevels, bits(steps));
    if (HWY_LIKELY(count >= kLanes)) {
      hn::StoreU(levels, kLevels, to);
    } else {
      hn::StoreN(levels, kLevels, to, static_cast<size_t>(count));
    }
  }

  // Two whole vectors.
  HWY_INLINE void operator()(Vec first, Vec second, uint8_t* to) const {
#if HWY_TARGET == HWY_AVX2
    // Without AVX-512's narrowing stores, it pays to share the shuffles.
    constexpr hn::Repartition<uint8_t, Tag> kBytes;
    constexpr hn::Half<decltype(kBytes)> kHalf;
    const auto mixed =
        hn::OddEven(hn::BitCast(kBytes, hn::ShiftLeft<8>(bits(second))), hn::BitCast(kBytes, bits(first)));
    const auto order = hn::Dup128VecFromValues(kBytes, 0, 4, 8, 12, 1, 5, 9, 13, 0, 0, 0, 0, 0, 0, 0, 0);
    const auto quads = hn::BitCast(kIntegers, hn::TableLookupBytes(mixed, order));
    static constexpr int32_t kPlaces[] = {0, 4, 1, 5, 0, 0, 0, 0};
    hn::StoreU(
        hn::LowerHalf(kHalf, hn::BitCast(kBytes, hn::TableLookupLanes(quads, hn::SetTableIndices(kIntegers, kPlaces)))),
        kHalf, to);
#else
    (*this)(first, to, kLanes);
    (*this)(second, to + kLanes, kLanes);
#endif
  }

 private:
  // Adding 1.5 * 2^23 leaves the nearest integer in the low bits.
  [[nodiscard]] HWY_INLINE hn::Vec<hn::Rebind<uint32_t, Tag>> bits(Vec steps) const {
    const Vec rounded = hn::Min(hn::Max(steps, splat(low_)), splat(high_)) + splat(12582912.0F);
    return hn::BitCast(hn::Rebind<uint32_t, Tag>(), hn::BitCast(kIntegers, rounded) + hn::Set(kIntegers, zero_));
  }

  float low_;
  float high_;
  int32_t zero_;
};

}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
