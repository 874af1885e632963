// What the integer layer kernels share: products of 16-bit words, and the way from sums back to bytes. Highway includes
// this once for each instruction set.
#if defined(PITH_KERNELS_WORDS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PITH_KERNELS_WORDS_INL_H_
#undef PITH_KERNELS_WORDS_INL_H_
#else
#define PITH_KERNELS_WORDS_INL_H_
#endif

#include <cstring>

#include "kernels/integer/methods.h"
#include "kernels/integer/quantization-inl.h"
#include "kernels/platform/vnni-inl.h"

// As PITH_SIMD, for a CPU that has_word_kernels().
#if HWY_ARCH_X86 && (HWY_TARGETS & HWY_AVX3)
#define PITH_WORD_SIMD(cpu, function) ((cpu).isa == ::pith::kernels::Isa::kAvx512 ? N_AVX3::function : N_AVX2::function)
#elif HWY_ARCH_X86
#define PITH_WORD_SIMD(cpu, function) (static_cast<void>(cpu), N_AVX2::function)
#else
#define PITH_WORD_SIMD PITH_SIMD
#endif

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {

using WordTag = hn::Repartition<int16_t, Tag>;
using ByteTag = hn::Repartition<uint8_t, Tag>;
using Words = hn::Vec<WordTag>;
using Bytes = hn::Vec<ByteTag>;
inline constexpr int64_t kWordLanes = 2 * kLanes;

HWY_INLINE Integers load_integers(const int32_t* from) { return hn::LoadU(kIntegers, from); }
HWY_INLINE void store_integers(Integers value, int32_t* to) { hn::StoreU(value, kIntegers, to); }

// Four bytes, at any alignment, in every lane.
HWY_INLINE Integers splat_lane(const void* from) {
  int32_t lane = 0;
  std::memcpy(&lane, from, sizeof(lane));
  return hn::Set(kIntegers, lane);
}

// Each lane of a and b holds two words. Unlike pairs of 8-bit products, these cannot saturate.
HWY_INLINE Integers pair_products(Integers a, Integers b) {
  return hn::WidenMulPairwiseAdd(kIntegers, hn::BitCast(WordTag(), a), hn::BitCast(WordTag(), b));
}

template <bool kHasVnni>
HWY_INLINE void add_pair_products(Integers a, Integers b, Integers& sums) {
  if constexpr (kHasVnni) {
    add_word_products<std::conditional_t<kHasVnni, Integers, void>>(a, b, sums);
  } else {
    sums += pair_products(a, b);
    keep_in_register(sums);
  }
}

// Sums pairs of products of x's unsigned bytes and the weights' signed ones. The caller rules out saturation.
HWY_INLINE Words byte_pair_products(Integers x, Integers weights) {
  return hn::SatWidenMulPairwiseAdd(WordTag(), hn::BitCast(ByteTag(), x),
                                    hn::BitCast(hn::Repartition<int8_t, Tag>(), weights));
}

HWY_INLINE Integers sum_of_halves(Words words) {
  return hn::WidenMulPairwiseAdd(kIntegers, words, hn::Set(WordTag(), 1));
}

// A vector of quantized values, each as a word that has Quantization::offset() added.
HWY_INLINE Words load_unsigned_words(const uint8_t* from, int32_t offset) {
  return hn::Xor(hn::PromoteTo(WordTag(), hn::LoadU(hn::Half<ByteTag>(), from)),
                 hn::Set(WordTag(), static_cast<int16_t>(offset)));
}

// For the edges, where its length is better kept out of line.
inline HWY_NOINLINE void store_some(hn::Vec<hn::Half<ByteTag>> bytes, uint8_t* to, int64_t count) {
  hn::StoreN(bytes, hn::Half<ByteTag>(), to, static_cast<size_t>(count));
}

// The first `count` bytes of half a vector, or all if there are fewer.
HWY_INLINE void store_half(hn::Vec<hn::Half<ByteTag>> bytes, uint8_t* to, int64_t count) {
  if (HWY_LIKELY(count >= kWordLanes)) {
    hn::StoreU(bytes, hn::Half<ByteTag>(), to);
  } else {
    store_some(bytes, to, count);
  }
}

// Clamps, rounds and narrows four vectors of numbers, in steps of the scale. The saturating packs work within each 128
// bits, so that is where the four are joined: a0-3 b0-3 c0-3 d0-3 a4-7 and so on. Kernels lay their sums out to suit,
// which spares the shuffles that QuantizedWriter needs.
class Narrower {
 public:
  HWY_INLINE Narrower(const Quantization& to, Bounds bounds)
      : zero_(static_cast<int16_t>(to.zero_point + to.offset() - 128)), flip_(static_cast<uint8_t>(to.offset() ^ 128)) {
    const auto least = static_cast<float>(-128 - zero_);
    const auto limited = [&](float bound) { return std::max(least, std::min(least + 255, bound / to.scale)); };
    high_ = limited(bounds.high);
    low_ = static_cast<int8_t>(hn::GetLane(rounded(splat(limited(bounds.low)))) + zero_);
  }

  HWY_INLINE Bytes operator()(Vec a, Vec b, Vec c, Vec d) const {
    constexpr hn::Repartition<int8_t, Tag> kSigned;
    const auto bytes = hn::Max(hn::ReorderDemote2To(kSigned, words(a, b), words(c, d)), hn::Set(kSigned, low_));
    return hn::Xor(hn::BitCast(ByteTag(), bytes), hn::Set(ByteTag(), flip_));
  }

  // All of a, then all of b, and so on.
  [[nodiscard]] HWY_INLINE Bytes in_order(Vec a, Vec b, Vec c, Vec d) const {
    alignas(kAlignment) static constexpr auto kOrder = [] {
      std::array<int32_t, kLanes> order = {};
      for (int i = 0; i < kLanes; ++i) order[i] = static_cast<int32_t>(i % (kLanes / 4) * 4 + i / (kLanes / 4));
      return order;
    }();
    const Integers quads = hn::BitCast(kIntegers, (*this)(a, b, c, d));
    if constexpr (kLanes == 4) return hn::BitCast(ByteTag(), quads);
    return hn::BitCast(ByteTag(), hn::TableLookupLanes(quads, hn::SetTableIndices(kIntegers, kOrder.data())));
  }

 private:
  // What is too negative becomes the lowest integer.
  static HWY_INLINE Integers rounded(Vec steps) {
#if HWY_TARGET == HWY_AVX3
    return Integers{_mm512_cvtps_epi32(steps.raw)};
#elif HWY_TARGET == HWY_AVX2
    return Integers{_mm256_cvtps_epi32(steps.raw)};
#else
    return hn::NearestInt(steps);
#endif
  }

  [[nodiscard]] HWY_INLINE Words words(Vec a, Vec b) const {
    const Vec high = splat(high_);
    return hn::SaturatedAdd(hn::ReorderDemote2To(WordTag(), rounded(hn::Min(high, a)), rounded(hn::Min(high, b))),
                            hn::Set(WordTag(), zero_));
  }

  int16_t zero_;  // The packs are signed, so this is as if the type were int8.
  uint8_t flip_;
  int8_t low_;
  float high_;
};

// How a kernel gets from sum * scale + bias to a layer's results.
struct Finish {
  HWY_INLINE explicit Finish(const Layer& layer)
      : is_direct(layer.output.is_quantized() && Epilogue{layer.activation}.is_just_bounds()),
        before(is_direct ? 1 / layer.output.scale : 1),
        after(1 / layer.output.scale),
        narrow(layer.output, Epilogue{layer.activation}.bounds()) {}

  bool is_direct;  // If not, it calls activate() on the numbers first, and they may be the results.
  float before;    // What the scales and biases are multiplied by.
  float after;     // What activated numbers are multiplied by.
  Narrower narrow;
};

}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
