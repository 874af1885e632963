// Vector pow and fmod of floats. Both work in double precision, half a vector at a time. That makes a remainder exact,
// and a power too wherever a float can hold it.
#if defined(PITH_KERNELS_POWER_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PITH_KERNELS_POWER_INL_H_
#undef PITH_KERNELS_POWER_INL_H_
#else
#define PITH_KERNELS_POWER_INL_H_
#endif

#include "kernels/tensor/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {

using DoubleTag = hn::Repartition<double, Tag>;
using Doubles = hn::Vec<DoubleTag>;
inline constexpr DoubleTag kDoubleTag;

// Adding this rounds a small double to an integer n, and leaves the exponent field of 2^n in the sum's low bits.
inline constexpr double kDoubleRounder = 0x1.8p52 + 1023;

HWY_INLINE Doubles doubles(double value) { return hn::Set(kDoubleTag, value); }
HWY_INLINE Doubles lower_doubles(Vec x) { return hn::PromoteLowerTo(kDoubleTag, x); }
HWY_INLINE Doubles upper_doubles(Vec x) { return hn::PromoteUpperTo(kDoubleTag, x); }
HWY_INLINE Vec to_floats(Doubles lower, Doubles upper) {
  constexpr hn::Half<Tag> kHalf;
  return hn::Combine(kTag, hn::DemoteTo(kHalf, upper), hn::DemoteTo(kHalf, lower));
}

// (mantissa * 2^exponent)^y. The logarithm is a series in (m - 1) / (m + 1).
HWY_INLINE Doubles power_of_parts(Doubles mantissa, Doubles exponent, Doubles y) {
  const Doubles s = (mantissa - doubles(1)) / (mantissa + doubles(1));
  const Doubles series =
      polynomial(s * s, 2.88539008179016, 0.961796673256068, 0.577083600057565, 0.411671867537545, 0.340745111420702);
  const Doubles bits = hn::Min(hn::Max(hn::MulAdd(s, series, exponent) * y, doubles(-200)), doubles(200));
  const Doubles rounded = bits + doubles(kDoubleRounder);
  const Doubles fraction = polynomial(bits - (rounded - doubles(kDoubleRounder)), 1.0, 0.693147180704538,
                                      0.240226510665666, 0.0555041036597479, 0.00961803813142409, 0.00133339350677588,
                                      0.000154667564877391, 1.51961539288015e-05);
  return fraction * hn::BitCast(kDoubleTag, hn::ShiftLeft<52>(hn::BitCast(hn::RebindToUnsigned<DoubleTag>(), rounded)));
}

HWY_INLINE Vec pow(Vec x, Vec y) {
  const Vec size = hn::Abs(x);
  const Vec one = splat(1.0F);
  const Vec infinity = splat(HUGE_VALF);
  Binade parts = binade_of(size);
  parts.exponent = hn::IfThenElse(hn::Eq(size, hn::Zero(kTag)), hn::Neg(infinity),
                                  hn::IfThenElse(hn::Eq(size, infinity), infinity, parts.exponent));
  Vec result =
      to_floats(power_of_parts(lower_doubles(parts.mantissa), lower_doubles(parts.exponent), lower_doubles(y)),
                power_of_parts(upper_doubles(parts.mantissa), upper_doubles(parts.exponent), upper_doubles(y)));
  result = hn::IfThenElse(hn::Eq(size, one), one, result);

  const Vec half = y * splat(0.5F);
  const auto is_whole = hn::Eq(hn::Round(y), y);
  const auto is_odd = hn::AndNot(hn::Eq(hn::Round(half), half), is_whole);
  const auto is_complex = hn::AndNot(is_whole, hn::And(hn::Lt(x, hn::Zero(kTag)), hn::Lt(size, infinity)));
  result = hn::IfThenElse(is_odd, hn::CopySignToAbs(result, x), result);
  result = hn::Or(result, hn::VecFromMask(kTag, hn::Or(is_complex, hn::Or(hn::IsNaN(x), hn::IsNaN(y)))));
  return hn::IfThenElse(hn::Or(hn::Eq(x, one), hn::Eq(y, hn::Zero(kTag))), one, result);
}

// For finite a >= 0 and b > 0. Long division: each round takes a quotient of up to 27 bits, whose product with b's 24
// is exact.
inline HWY_NOINLINE Doubles long_division(Doubles a, Doubles b) {
  while (!hn::AllFalse(kDoubleTag, hn::Ge(a, b))) {
    const Doubles leading_bit = hn::And(a / b, doubles(HUGE_VAL));
    const Doubles divisor = b * hn::Max(leading_bit * doubles(0x1p-26), doubles(1));
    a = hn::NegMulAdd(a / divisor + doubles(kDoubleRounder) - doubles(kDoubleRounder), divisor, a);
    a += hn::IfThenElseZero(hn::Lt(a, doubles(0)), divisor);
  }
  return a;
}

// With the sign of b if it is `floored`, or else with that of a.
HWY_INLINE Vec remainder_of(Vec a, Vec b, bool floored) {
  const Vec zero = hn::Zero(kTag);
  const auto is_defined = hn::And(hn::IsFinite(a), hn::Gt(hn::Abs(b), zero));
  const auto divides = hn::And(is_defined, hn::Ge(hn::Abs(a), hn::Abs(b)));
  const Vec dividend = hn::IfThenElseZero(divides, hn::Abs(a));
  const Vec divisor = hn::IfThenElse(divides, hn::Abs(b), splat(1.0F));
  const Vec size = to_floats(long_division(lower_doubles(dividend), lower_doubles(divisor)),
                             long_division(upper_doubles(dividend), upper_doubles(divisor)));
  Vec result = hn::IfThenElse(divides, hn::CopySign(size, a), a);
  if (floored) {
    const auto is_opposed = hn::And(hn::Ne(result, zero), hn::Xor(hn::Lt(a, zero), hn::Lt(b, zero)));
    result = hn::CopySign(result + hn::IfThenElseZero(is_opposed, b), b);
  }
  return hn::IfThenElse(is_defined, result, splat(NAN));
}

}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
