// Sums of products of bytes, four to a lane, over at most 32 steps. x is signed and not -128. Each kind has:
//
//   start(first)           Sums that begin at that number.
//   add(weights, x, sums)
//   total(sums)            As int32.
//
// NibbleProducts takes weights from 0 to 15, which can be summed in 16 bits, and ByteProducts takes signed ones.
// DotProducts needs VNNI or arm64's SDOT, and its weights are signed only on Arm.
#if defined(PITH_KERNELS_BYTE_PRODUCTS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PITH_KERNELS_BYTE_PRODUCTS_INL_H_
#undef PITH_KERNELS_BYTE_PRODUCTS_INL_H_
#else
#define PITH_KERNELS_BYTE_PRODUCTS_INL_H_
#endif

#include "kernels/platform/vnni-inl.h"

// SSE2 would multiply bytes no quicker than floats.
#undef PITH_HAS_BYTE_PRODUCTS
#define PITH_HAS_BYTE_PRODUCTS (HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM)

#if PITH_HAS_BYTE_PRODUCTS
HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE::bytes {

inline constexpr hn::Rebind<int32_t, Tag> kInt32;
inline constexpr hn::Repartition<int8_t, Tag> kInt8;
using Quads = hn::Vec<hn::Rebind<int32_t, Tag>>;

struct WideSums {
  using Sums = Quads;
  static HWY_INLINE Sums start(int32_t first) { return hn::Set(kInt32, first); }
  static HWY_INLINE Quads total(Sums sums) { return sums; }
};

#if HWY_ARCH_X86

// NibbleProducts starts from the low half of `first` as an int16, and the high half must be zero.
inline constexpr bool kNibblesStartInHalves = true;

inline constexpr hn::Repartition<int16_t, Tag> kInt16;
using Pairs = hn::Vec<hn::Repartition<int16_t, Tag>>;

HWY_INLINE Pairs pair_products(Quads unsigned_bytes, Quads signed_bytes) {
  return hn::SatWidenMulPairwiseAdd(kInt16, hn::BitCast(hn::Repartition<uint8_t, Tag>(), unsigned_bytes),
                                    hn::BitCast(kInt8, signed_bytes));
}

HWY_INLINE Quads add_pairs(Pairs pairs) { return hn::WidenMulPairwiseAdd(kInt32, pairs, hn::Set(kInt16, 1)); }

// A half sums 16 products of at most 15 * 127.
struct NibbleProducts {
  using Sums = Pairs;
  static HWY_INLINE Sums start(int32_t first) { return hn::BitCast(kInt16, hn::Set(kInt32, first)); }
  static HWY_INLINE void add(Quads weights, Quads x, Sums& sums) {
    sums += pair_products(weights, x);
    keep_in_register(sums);
  }
  static HWY_INLINE Quads total(Sums sums) { return add_pairs(sums); }
};

// With the weights' signs moved onto x, a pair is at most 2 * 128 * 127, which does not saturate.
struct ByteProducts : WideSums {
  static HWY_INLINE void add(Quads weights, Quads x, Sums& sums) {
    const auto signed_weights = hn::BitCast(kInt8, weights);
    const auto signed_x = hn::IfNegativeThenNegOrUndefIfZero(signed_weights, hn::BitCast(kInt8, x));
    sums += add_pairs(pair_products(hn::BitCast(kInt32, hn::Abs(signed_weights)), hn::BitCast(kInt32, signed_x)));
    keep_in_register(sums);
  }
};

struct DotProducts : WideSums {
  static HWY_INLINE void add(Quads weights, Quads x, Sums& sums) { add_quad_products(weights, x, sums); }
};

#else

inline constexpr bool kNibblesStartInHalves = false;

HWY_INLINE int8x16_t as_bytes(Quads quads) { return hn::BitCast(kInt8, quads).raw; }

HWY_INLINE int16x8_t add_neighbours(int16x8_t a, int16x8_t b) {
#if HWY_ARCH_ARM_A64
  return vpaddq_s16(a, b);
#else
  return vcombine_s16(vpadd_s16(vget_low_s16(a), vget_high_s16(a)), vpadd_s16(vget_low_s16(b), vget_high_s16(b)));
#endif
}

// Each byte has a sum of its own, of 8 products of at most 15 * 127.
struct NibbleProducts {
  struct Sums {
    int16x8_t low;
    int16x8_t high;
    int32_t first;
  };
  static HWY_INLINE Sums start(int32_t first) { return {vdupq_n_s16(0), vdupq_n_s16(0), first}; }
  static HWY_INLINE void add(Quads weights, Quads x, Sums& sums) {
    sums.low = vmlal_s8(sums.low, vget_low_s8(as_bytes(weights)), vget_low_s8(as_bytes(x)));
    sums.high = vmlal_s8(sums.high, vget_high_s8(as_bytes(weights)), vget_high_s8(as_bytes(x)));
  }
  static HWY_INLINE Quads total(const Sums& sums) {
    return Quads(vpadalq_s16(vdupq_n_s32(sums.first), add_neighbours(sums.low, sums.high)));
  }
};

// A pair is at most 2 * 128 * 127.
struct ByteProducts : WideSums {
  static HWY_INLINE void add(Quads weights, Quads x, Sums& sums) {
    const int16x8_t low = vmull_s8(vget_low_s8(as_bytes(weights)), vget_low_s8(as_bytes(x)));
    const int16x8_t high = vmull_s8(vget_high_s8(as_bytes(weights)), vget_high_s8(as_bytes(x)));
    sums.raw = vpadalq_s16(sums.raw, add_neighbours(low, high));
  }
};

#if HWY_ARCH_ARM_A64
struct DotProducts : WideSums {
  static HWY_INLINE void add(Quads weights, Quads x, Sums& sums) {
#if HWY_COMPILER_MSVC
    sums.raw = vdotq_s32(sums.raw, as_bytes(weights), as_bytes(x));
#else
    asm(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b" : "+w"(sums.raw) : "w"(weights.raw), "w"(x.raw));
#endif
  }
};
#endif

#endif

}  // namespace pith::kernels::HWY_NAMESPACE::bytes
HWY_AFTER_NAMESPACE();
#endif

#endif
