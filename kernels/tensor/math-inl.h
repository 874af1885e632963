// Vector transcendental functions, good to a few units in the last place. NaN and infinity give what libm gives.
#if defined(PITH_KERNELS_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PITH_KERNELS_MATH_INL_H_
#undef PITH_KERNELS_MATH_INL_H_
#else
#define PITH_KERNELS_MATH_INL_H_
#endif

#include <numbers>

#include "kernels/base/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {

// c0 + c1 x + c2 x^2 + ...
template <typename... Rest>
HWY_INLINE Vec polynomial(Vec x, float c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(c0);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat(c0));
  }
}

// Adding this rounds a small float to an integer n, and leaves the exponent field of 2^n in the sum's low bits.
inline constexpr float kRounder = 12582912.0F + 127.0F;

HWY_INLINE Vec power_of_two(Vec rounded) {
  return hn::BitCast(kTag, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Tag>(), rounded)));
}

// factor * e^(x - n ln 2), for the n that brings the exponent nearest to zero. The coefficients are a minimax fit.
HWY_INLINE Vec exp_remainder(Vec x, Vec n, float factor = 1) {
  const Vec r = hn::NegMulAdd(n, splat(-2.12194440e-4F), hn::NegMulAdd(n, splat(0.693359375F), x));
  return polynomial(r, factor, factor * 0.999999707F, factor * 0.499991489F, factor * 0.166676368F,
                    factor * 0.0418980107F, factor * 0.00829031083F);
}

// The power is made 2^32 too large and the remainder as much too small, so that their product can be a denormal.
HWY_INLINE Vec exp_of_nonpositive(Vec x) {
  x = at_least(x, splat(-110.0F));  // Here the power has an exponent field of zero, so the result is zero.
  const Vec rounded = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), splat(kRounder + 32));
  return exp_remainder(x, rounded - splat(kRounder + 32), 0x1p-32F) * power_of_two(rounded);
}

HWY_INLINE Vec exp(Vec x) {
  x = clamp(x, splat(-104.0F), splat(89.0F));
  const Vec n = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), splat(kRounder)) - splat(kRounder);
  // 2^n is applied in two halves, because it may overflow where the result does not.
  const Vec half = hn::MulAdd(n, splat(0.5F), splat(kRounder));
  const Vec other_half = n - (half - splat(kRounder)) + splat(kRounder);
  return exp_remainder(x, n) * power_of_two(half) * power_of_two(other_half);
}

HWY_INLINE Vec sigmoid(Vec x) {
  const Vec e = exp_of_nonpositive(hn::Or(x, splat(-0.0F)));
  return hn::IfThenElse(hn::Gt(x, hn::Zero(kTag)), splat(1.0F), e) / (e + splat(1.0F));
}

HWY_INLINE Vec tanh(Vec x) {
  const Vec size = hn::Abs(x);
  const Vec e = exp_of_nonpositive(size * splat(-2.0F));
  const Vec far = hn::CopySignToAbs((splat(1.0F) - e) / (splat(1.0F) + e), x);
  const Vec near = x * polynomial(x * x, 1.0F, -1.0F / 3, 2.0F / 15, -17.0F / 315, 62.0F / 2835);
  return hn::IfThenElse(hn::Lt(size, splat(0.25F)), near, far);
}

// Within 3e-7, which near zero is not a small share of the result. Both polynomials are minimax fits.
HWY_INLINE Vec erf_absolute(Vec x) {
  const Vec size = at_most(hn::Abs(x), splat(4.0F));
  const Vec log2_erfc = size * polynomial(size, -1.62791373F, -0.918328598F, -0.148963892F, 0.0294529792F,
                                          -0.00230270389F, -0.000461353107F, 0.000100182123F);
  const Vec rounded = log2_erfc + splat(kRounder);
  const Vec fraction = log2_erfc - (rounded - splat(kRounder));
  const Vec mantissa =
      polynomial(fraction, 1.0F, 0.693146977F, 0.240222419F, 0.0555073383F, 0.00967152333F, 0.00132647314F);
  return hn::CopySignToAbs(hn::NegMulAdd(mantissa, power_of_two(rounded), splat(1.0F)), x);
}

HWY_INLINE Vec erf(Vec x) {
  const Vec near =
      x * splat(2 * std::numbers::inv_sqrtpi_v<float>) * polynomial(x * x, 1.0F, -1.0F / 3, 0.1F, -1.0F / 42);
  return hn::IfThenElse(hn::Lt(hn::Abs(x), splat(0.25F)), near, erf_absolute(x));
}

}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
