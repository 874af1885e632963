// Vectors of floats to and from 8-bit values. Highway includes this once for each instruction set.
#if defined(PITH_KERNELS_QUANTIZATION_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PITH_KERNELS_QUANTIZATION_INL_H_
#undef PITH_KERNELS_QUANTIZATION_INL_H_
#else
#define PITH_KERNELS_QUANTIZATION_INL_H_
#endif

#include "kernels/base/epilogue.h"
#include "kernels/base/simd-inl.h"
#include "kernels/integer/quantization.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {

inline constexpr hn::Rebind<int32_t, Tag> kIntegers;
inline constexpr hn::Rebind<uint8_t, Tag> kQuantized;
using Integers = hn::Vec<hn::Rebind<int32_t, Tag>>;

// Gives each quantized value's distance from zero.
class QuantizedReader {
 public:
  HWY_INLINE explicit QuantizedReader(const Quantization& quantization)
      : offset_(static_cast<uint8_t>(quantization.offset())), zero_(quantization.zero_point + quantization.offset()) {}

  HWY_INLINE Vec operator()(const uint8_t* from) const {
    const auto unsigned_values = hn::Xor(hn::LoadU(kQuantized, from), hn::Set(kQuantized, offset_));
    return hn::ConvertTo(kTag, hn::PromoteTo(kIntegers, unsigned_values) - hn::Set(kIntegers, zero_));
  }

#if HWY_ARCH_ARM
  // Four vectors, in half the instructions.
  HWY_INLINE void operator()(const uint8_t* from, Vec (&steps)[4]) const {
    const uint8x16_t values = veorq_u8(vld1q_u8(from), vdupq_n_u8(offset_));
    const uint8x16_t zero = vdupq_n_u8(static_cast<uint8_t>(zero_));
    const int16x8_t words[] = {vreinterpretq_s16_u16(vsubl_u8(vget_low_u8(values), vget_low_u8(zero))),
                               vreinterpretq_s16_u16(vsubl_u8(vget_high_u8(values), vget_high_u8(zero)))};
    for (int i = 0; i < 4; ++i)
      steps[i] = Vec(vcvtq_f32_s32(vmovl_s16(i % 2 == 0 ? vget_low_s16(words[i / 2]) : vget_high_s16(words[i / 2]))));
  }
#endif

 private:
  uint8_t offset_;
  int32_t zero_;
};

// Takes numbers in steps of the scale, and clamps, rounds and stores them.
class QuantizedWriter {
 public:
  HWY_INLINE explicit QuantizedWriter(const Quantization& quantization, Bounds bounds = {})
      : zero_(quantization.zero_point), offset_(quantization.offset()) {
    const auto least = static_cast<float>(-offset_ - zero_);
    const auto limited = [&](float bound) {
      return std::max(least, std::min(least + 255, bound / quantization.scale));
    };
    low_ = bounds.low == Bounds().low ? least : limited(bounds.low);
    high_ = bounds.high == Bounds().high ? least + 255 : limited(bounds.high);
    lowest_ = static_cast<int16_t>(low_ + kRounder - kRounder);
  }

  HWY_INLINE void operator()(Vec steps, uint8_t* to, int64_t count) const {
    const auto quantized = hn::TruncateTo(kQuantized, bits(steps));
    if (HWY_LIKELY(count >= kLanes)) {
      hn::StoreU(quantized, kQuantized, to);
    } else {
      hn::StoreN(quantized, kQuantized, to, static_cast<size_t>(count));
    }
  }

  // Two whole vectors.
  HWY_INLINE void operator()(Vec first, Vec second, uint8_t* to) const {
#if HWY_TARGET == HWY_AVX2
    // Without AVX-512's narrowing stores, it pays to narrow both at once. Saturation takes care of huge negative
    // numbers.
    constexpr hn::Repartition<int16_t, Tag> kWords;
    constexpr hn::Half<hn::Repartition<uint8_t, Tag>> kBytes;
    const auto whole = [&](Vec steps)
                           HWY_ATTR { return Integers{_mm256_cvtps_epi32(hn::Min(splat(high_), steps).raw)}; };
    const auto words = hn::Max(hn::ReorderDemote2To(kWords, whole(first), whole(second)), hn::Set(kWords, lowest_));
    const auto quantized =
        hn::BitCast(hn::Repartition<uint8_t, Tag>(), words + hn::Set(kWords, static_cast<int16_t>(zero_)));
    const auto even_bytes =
        hn::Dup128VecFromValues(hn::DFromV<decltype(quantized)>(), 0, 2, 4, 6, 8, 10, 12, 14, 0, 0, 0, 0, 0, 0, 0, 0);
    const auto quads = hn::BitCast(kIntegers, hn::TableLookupBytes(quantized, even_bytes));
    const auto ordered = hn::InterleaveLower(hn::Half<decltype(kIntegers)>(), hn::LowerHalf(quads),
                                             hn::UpperHalf(hn::Half<decltype(kIntegers)>(), quads));
    hn::StoreU(hn::BitCast(kBytes, ordered), kBytes, to);
#else
    (*this)(first, to, kLanes);
    (*this)(second, to + kLanes, kLanes);
#endif
  }

  // Four whole vectors.
  HWY_INLINE void operator()(const Vec (&steps)[4], uint8_t* to) const {
#if HWY_TARGET == HWY_AVX3
    constexpr hn::Repartition<int16_t, Tag> kWords;
    constexpr hn::Repartition<uint8_t, Tag> kBytes;
    const auto whole = [&](int i)
                           HWY_ATTR { return Integers{_mm512_cvtps_epi32(hn::Min(splat(high_), steps[i]).raw)}; };
    const auto words = [&](int i) HWY_ATTR {
      return hn::SaturatedAdd(hn::ReorderDemote2To(kWords, whole(i), whole(i + 1)),
                              hn::Set(kWords, static_cast<int16_t>(zero_ + offset_)));
    };
    const auto quantized = hn::Max(hn::ReorderDemote2To(kBytes, words(0), words(2)),
                                   hn::Set(kBytes, static_cast<uint8_t>(lowest_ + zero_ + offset_)));
    constexpr int32_t kOrder[] = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    const auto ordered =
        hn::TableLookupLanes(hn::BitCast(kIntegers, quantized), hn::SetTableIndices(kIntegers, kOrder));
    hn::StoreU(hn::Xor(hn::BitCast(kBytes, ordered), hn::Set(kBytes, static_cast<uint8_t>(offset_))), kBytes, to);
#elif HWY_ARCH_ARM
    constexpr hn::Repartition<uint16_t, Tag> kWords;
    constexpr hn::Repartition<uint8_t, Tag> kBytes;
    const auto low_bytes = [&](int i) HWY_ATTR {
      return hn::BitCast(kBytes, hn::ConcatEven(kWords, hn::BitCast(kWords, rounded(steps[i + 1])),
                                                hn::BitCast(kWords, rounded(steps[i]))));
    };
    hn::StoreU(hn::ConcatEven(kBytes, low_bytes(2), low_bytes(0)) + hn::Set(kBytes, static_cast<uint8_t>(zero_)),
               kBytes, to);
#else
    (*this)(steps[0], steps[1], to);
    (*this)(steps[2], steps[3], to + 2 * kLanes);
#endif
  }

 private:
  static constexpr float kRounder = 12582912;  // Adding it leaves the nearest integer in the low bits.

  [[nodiscard]] HWY_INLINE Vec rounded(Vec steps) const {
    const Vec low = splat(low_);
    // Only on ARMv7 would Max() keep a NaN.
    const Vec raised = PITH_ARMV7 ? hn::IfThenElse(hn::Gt(steps, low), steps, low) : hn::Max(steps, low);
    return hn::Min(raised, splat(high_)) + splat(kRounder);
  }

  [[nodiscard]] HWY_INLINE hn::Vec<hn::Rebind<uint32_t, Tag>> bits(Vec steps) const {
    return hn::BitCast(hn::Rebind<uint32_t, Tag>(), hn::BitCast(kIntegers, rounded(steps)) + hn::Set(kIntegers, zero_));
  }

  float low_;
  float high_;
  int16_t lowest_;
  int32_t zero_;
  int32_t offset_;
};

// Writes steps(i) for each vector of `count` values.
template <typename Steps>
HWY_INLINE void write_all(QuantizedWriter write, int64_t count, uint8_t* output, Steps steps) {
  int64_t i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes)
    write({steps(i), steps(i + kLanes), steps(i + 2 * kLanes), steps(i + 3 * kLanes)}, output + i);
  HWY_UNROLL(1)
  for (; i < count; i += kLanes) write(steps(i), output + i, count - i);
}

}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
