// The two VNNI instructions that we use. Highway has them only in a target that needs much more than VNNI, and not at
// 256 bits.
#if defined(PITH_KERNELS_VNNI_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PITH_KERNELS_VNNI_INL_H_
#undef PITH_KERNELS_VNNI_INL_H_
#else
#define PITH_KERNELS_VNNI_INL_H_
#endif

#include "kernels/base/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {

// Adds to each lane the products of its four unsigned bytes and its four signed ones.
template <typename Lanes>
HWY_INLINE void add_quad_products(Lanes unsigned_bytes, Lanes signed_bytes, Lanes& sums) {
#if HWY_COMPILER_MSVC && HWY_TARGET == HWY_AVX3
  sums.raw = _mm512_dpbusd_epi32(sums.raw, unsigned_bytes.raw, signed_bytes.raw);
#elif HWY_COMPILER_MSVC && HWY_TARGET == HWY_AVX2
  sums.raw = _mm256_dpbusd_avx_epi32(sums.raw, unsigned_bytes.raw, signed_bytes.raw);
#elif HWY_TARGET == HWY_AVX3
  asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(unsigned_bytes.raw), "v"(signed_bytes.raw));
#elif HWY_TARGET == HWY_AVX2
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(unsigned_bytes.raw), "x"(signed_bytes.raw));
#else
  static_assert(sizeof(unsigned_bytes) + sizeof(signed_bytes) + sizeof(sums) == 0,
                "this target has no such instruction");
#endif
}

// The same for its two pairs of signed words.
template <typename Lanes>
HWY_INLINE void add_word_products(Lanes a, Lanes b, Lanes& sums) {
#if HWY_COMPILER_MSVC && HWY_TARGET == HWY_AVX3
  sums.raw = _mm512_dpwssd_epi32(sums.raw, a.raw, b.raw);
#elif HWY_COMPILER_MSVC && HWY_TARGET == HWY_AVX2
  sums.raw = _mm256_dpwssd_avx_epi32(sums.raw, a.raw, b.raw);
#elif HWY_TARGET == HWY_AVX3
  asm("vpdpwssd %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
#elif HWY_TARGET == HWY_AVX2
  asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums.raw) : "x"(a.raw), "x"(b.raw));
#else
  static_assert(sizeof(a) + sizeof(b) + sizeof(sums) == 0, "this target has no such instruction");
#endif
}

inline constexpr bool kMayHaveVnni = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;

}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
