// Vector exponentials and logarithms, and the activations made of them. Each reduces its argument to a short interval,
// and evaluates a minimax polynomial there. NaN, infinities and zeros give what C's functions give. The error bounds
// are in docs/operators.md, and hold with or without fused multiply-adds.
#if defined(PITH_KERNELS_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PITH_KERNELS_MATH_INL_H_
#undef PITH_KERNELS_MATH_INL_H_
#else
#define PITH_KERNELS_MATH_INL_H_
#endif

#include <cmath>
#include <numbers>

#include "kernels/base/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {

using IntegerTag = hn::RebindToSigned<Tag>;
using Integers = hn::Vec<IntegerTag>;
inline constexpr IntegerTag kIntegerTag;

// c0 + c1 x + c2 x^2 + ...
template <typename V, typename... Rest>
HWY_INLINE V polynomial(V x, hn::TFromV<V> c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return hn::Set(hn::DFromV<V>(), c0);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, hn::Set(hn::DFromV<V>(), c0));
  }
}

// The same by Estrin's scheme, which takes one product more but has a shorter chain of them to wait for.
template <typename... Rest>
HWY_INLINE Vec paired_polynomial(Vec x, float c0, float c1, Rest... rest) {
  const Vec pair = polynomial(x, c0, c1);
  if constexpr (sizeof...(rest) == 0) {
    return pair;
  } else if constexpr (sizeof...(rest) == 1) {
    return hn::MulAdd(splat(rest...), x * x, pair);
  } else {
    return hn::MulAdd(paired_polynomial(x, rest...), x * x, pair);
  }
}

// ln 2 in two parts. The first is so short that its product with an exponent is exact.
inline constexpr float kLn2High = 0.693359375F;
inline constexpr float kLn2Low = -2.12194440e-4F;

// Adding this rounds a small float to an integer n, and leaves the exponent field of 2^n in the sum's low bits.
inline constexpr float kRounder = 12582912.0F + 127.0F;

HWY_INLINE Vec power_of_two(Vec rounded) {
  return hn::BitCast(kTag, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Tag>(), rounded)));
}

HWY_INLINE Vec less_multiple_of_ln2(Vec x, Vec n) {
  return hn::NegMulAdd(n, splat(kLn2Low), hn::NegMulAdd(n, splat(kLn2High), x));
}

// factor * e^(sign (x - n ln 2)), for the n that brings the exponent nearest to zero.
HWY_INLINE Vec exp_remainder(Vec x, Vec n, float factor = 1, float sign = 1) {
  const float odd = factor * sign;
  return paired_polynomial(less_multiple_of_ln2(x, n), factor, odd * 0.999999707F, factor * 0.499991489F,
                           odd * 0.166676368F, factor * 0.0418980107F, odd * 0.00829031083F);
}

// The power is made 2^32 too large and the remainder as much too small, so that their product can be a denormal.
HWY_INLINE Vec exp_of_nonpositive(Vec x) {
  x = at_least(x, splat(-110.0F));  // Here the power has an exponent field of zero, so the result is zero.
  const Vec rounded = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), splat(kRounder + 32));
  return exp_remainder(x, rounded - splat(kRounder + 32), 0x1p-32F) * power_of_two(rounded);
}

// 2^f, for f within a half of zero.
HWY_INLINE Vec exp2_of_fraction(Vec f) {
  return polynomial(f, 1.0F, 0.693146977F, 0.240222419F, 0.0555073383F, 0.00967152333F, 0.00132647314F);
}

// 2^x, for x from -127, where it is zero, to 128, where it is infinite. It serves where an error in x that is small
// beside x does no harm, and takes a third fewer instructions than exp().
HWY_INLINE Vec bounded_exp2(Vec x) {
  const Vec rounded = x + splat(kRounder);
  return exp2_of_fraction(x - (rounded - splat(kRounder))) * power_of_two(rounded);
}

// factor * e^x, for a factor of 1 or 1/2.
HWY_INLINE Vec exp(Vec x, float factor = 1) {
  x = clamp(x, splat(-104.0F), splat(90.0F));
  const Vec n = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), splat(kRounder)) - splat(kRounder);
  // 2^n is applied in two halves, because it may overflow where the result does not.
  const Vec half = hn::MulAdd(n, splat(0.5F), splat(kRounder));
  const Vec other_half = n - (half - splat(kRounder)) + splat(kRounder);
  return exp_remainder(x, n, factor) * power_of_two(half) * power_of_two(other_half);
}

// 2^n (e^r - 1) + (2^n - 1). Both terms are halved, because 2^n may overflow where the result does not.
HWY_INLINE Vec expm1(Vec x) {
  x = clamp(x, splat(-20.0F), splat(89.0F));
  const Vec rounded = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), splat(kRounder - 1));
  const Vec n = rounded - splat(kRounder - 1);
  const Vec r = less_multiple_of_ln2(x, n);
  const Vec near =
      hn::MulAdd(r * r, polynomial(r, 0.49999997F, 0.166665465F, 0.0416674353F, 0.00836627744F, 0.00138707238F), r);
  const Vec half = hn::MulAdd(power_of_two(rounded), near, power_of_two(rounded) - splat(0.5F));
  return hn::IfThenElse(hn::Eq(n, hn::Zero(kTag)), hn::CopySign(near, x), half + half);
}

// A positive, finite number as mantissa * 2^exponent, with the mantissa between sqrt(1/2) and sqrt(2).
struct Binade {
  Vec mantissa;
  Vec exponent;
};

HWY_INLINE Binade binade_of(Vec x) {
  const auto is_denormal = hn::Lt(x, splat(0x1p-126F));
  const Integers bits = hn::BitCast(kIntegerTag, hn::IfThenElse(is_denormal, x * splat(0x1p23F), x));
  const Integers exponent =
      hn::ShiftRight<23>(bits - hn::BitCast(kIntegerTag, splat(std::numbers::sqrt2_v<float> / 2)));
  return {hn::BitCast(kTag, bits - hn::ShiftLeft<23>(exponent)),
          hn::ConvertTo(kTag, exponent) - hn::IfThenElseZero(is_denormal, splat(23.0F))};
}

// ln(x) + tiny, where the tiny term is added before the large ones are rounded.
HWY_INLINE Vec log_plus(Vec x, Vec tiny) {
  const Binade parts = binade_of(x);
  const Vec r = parts.mantissa - splat(1.0F);
  const Vec square = r * r;
  const Vec even = polynomial(square, -0.499999881F, -0.250016004F, -0.166087627F, -0.132446885F, -0.0762286186F);
  const Vec odd = polynomial(square, 0.333333254F, 0.20002F, 0.14181219F, 0.129084989F);
  const Vec small = hn::MulAdd(square, hn::MulAdd(odd, r, even), hn::MulAdd(parts.exponent, splat(kLn2Low), tiny));
  const Vec result = hn::MulAdd(parts.exponent, splat(kLn2High), r + small);
  const Vec at_edge = hn::IfThenElse(hn::Eq(x, hn::Zero(kTag)), splat(-HUGE_VALF), splat(NAN));
  return hn::IfThenElse(hn::Gt(x, hn::Zero(kTag)), hn::IfThenElse(hn::Eq(x, splat(HUGE_VALF)), x, result), at_edge);
}

// What the sum 1 + x loses comes back as the first term of its series. Many functions share this one copy.
inline HWY_NOINLINE Vec log1p(Vec x) {
  const Vec sum = x + splat(1.0F);
  return hn::CopySign(log_plus(sum, (x - (sum - splat(1.0F))) / sum), x);
}

// 1 / (1 + e^-x), with all three terms 2^32 too small, so that the power stays finite until the result is zero.
HWY_INLINE Vec sigmoid(Vec x) {
  x = clamp(x, splat(-110.0F), splat(60.0F));
  const Vec rounded = hn::MulAdd(x, splat(-std::numbers::log2e_v<float>), splat(kRounder - 32));
  const Vec mantissa = exp_remainder(x, splat(kRounder - 32) - rounded, 1, -1);
  return splat(0x1p-32F) / hn::MulAdd(mantissa, power_of_two(rounded), splat(0x1p-32F));
}

// A minimax ratio, which reaches 1 just before the clamp.
HWY_INLINE Vec tanh(Vec x) {
  x = clamp(x, splat(-10.0F), splat(10.0F));
  const Vec square = x * x;
  const Vec above = polynomial(square, 1.0F, 0.133826807F, 0.00349744922F, 2.06356835e-05F, 1.33840965e-08F);
  const Vec below = polynomial(square, 1.0F, 0.467160016F, 0.0258843284F, 0.00032885035F, 7.79017e-07F);
  return clamp(x * above / below, splat(-1.0F), splat(1.0F));
}

HWY_INLINE Vec erf(Vec x) {
  const Vec size = at_most(hn::Abs(x), splat(4.0F));
  const Vec log2_erfc = size * paired_polynomial(size, -1.62791373F, -0.918328598F, -0.148963892F, 0.0294529792F,
                                                 -0.00230270389F, -0.000461353107F, 0.000100182123F);
  // That is within 3e-7, which near zero is not a small share of the result.
  const Vec far = hn::CopySignToAbs(splat(1.0F) - bounded_exp2(log2_erfc), x);
  constexpr float kSlope = 2 * std::numbers::inv_sqrtpi_v<float>;
  const Vec near = x * polynomial(x * x, kSlope, -kSlope / 3, kSlope / 10, -kSlope / 42);
  return hn::IfThenElse(hn::Lt(size, splat(0.25F)), near, far);
}

}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
