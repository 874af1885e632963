// Vector circular and hyperbolic functions and their inverses, on the terms of math-inl.h.
#if defined(PITH_KERNELS_TRIGONOMETRY_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PITH_KERNELS_TRIGONOMETRY_INL_H_
#undef PITH_KERNELS_TRIGONOMETRY_INL_H_
#else
#define PITH_KERNELS_TRIGONOMETRY_INL_H_
#endif

#include "kernels/tensor/math-inl.h"
#include "kernels/tensor/quadrants.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {

// Cody and Waite's reduction subtracts a multiple of pi/2 part by part. Without fused multiply-adds the parts are 12
// bits long, so that their products are exact. Larger angles than the parts allow go to reduce_angles().
#if HWY_NATIVE_FMA
inline constexpr float kHalfPiParts[] = {0x1.921fb6p+0F, -0x1.777a5cp-25F, -0x1.ee59dap-50F};
inline constexpr float kLargeAngle = 0x1p19F;
#else
inline constexpr float kHalfPiParts[] = {0x1.922p+0F, -0x1.2aep-18F, -0x1.deap-31F, 0x1.184698p-44F};
inline constexpr float kLargeAngle = 6400;
#endif

// |x| is a number of quarter turns, of which the low two bits count, and a remainder with this sine and cosine.
struct Angle {
  Integers quadrant;
  Vec sine;
  Vec cosine;
};

HWY_INLINE Angle angle_of(Vec x) {
  constexpr float kToInteger = 0x1.8p23F;
  const Vec size = hn::Abs(x);
  const Vec rounded = hn::MulAdd(size, splat(2 * std::numbers::inv_pi_v<float>), splat(kToInteger));
  const Vec turns = rounded - splat(kToInteger);
  Integers quadrant = hn::BitCast(kIntegerTag, rounded);
  Vec r = size;
  for (const float part : kHalfPiParts) r = hn::NegMulAdd(turns, splat(part), r);
  if (const auto is_large = hn::Gt(size, splat(kLargeAngle)); HWY_UNLIKELY(!hn::AllFalse(kTag, is_large))) {
    float angles[kLanes];
    int32_t quadrants[kLanes];
    store(hn::IfThenElse(is_large, size, r), angles);
    hn::StoreU(quadrant, kIntegerTag, quadrants);
    reduce_angles(kLanes, angles, quadrants);
    r = load(angles);
    quadrant = hn::LoadU(kIntegerTag, quadrants);
  }
  const Vec square = r * r;
  return {quadrant, hn::MulAdd(r * square, polynomial(square, -0.166666508F, 0.00833192654F, -0.000194844994F), r),
          polynomial(square, 1.0F, -0.5F, 0.0416666381F, -0.00138869591F, 2.43936502e-05F)};
}

HWY_INLINE Vec sign_from_bit(Integers bits, int bit) {
  return hn::And(hn::BitCast(kTag, hn::ShiftLeftSame(bits, 31 - bit)), splat(-0.0F));
}

// A cosine is the sine of a quarter turn more.
HWY_INLINE Vec sin_or_cos(Vec x, bool is_cos) {
  const Angle angle = angle_of(x);
  const Integers quadrant = angle.quadrant + hn::Set(kIntegerTag, is_cos ? 1 : 0);
  const Vec size = hn::IfNegativeThenElse(hn::BitCast(kTag, hn::ShiftLeft<31>(quadrant)), angle.cosine, angle.sine);
  return hn::Xor(hn::Xor(size, sign_from_bit(quadrant, 1)), hn::And(x, splat(is_cos ? 0.0F : -0.0F)));
}

HWY_INLINE Vec tan(Vec x) {
  const Angle angle = angle_of(x);
  const Vec is_odd = sign_from_bit(angle.quadrant, 0);
  const Vec ratio = hn::IfNegativeThenElse(is_odd, angle.cosine, angle.sine) /
                    hn::IfNegativeThenElse(is_odd, angle.sine, angle.cosine);
  return hn::Xor(hn::Xor(ratio, is_odd), hn::And(x, splat(-0.0F)));
}

// Beyond 1, it is pi/2 - atan(1 / x).
HWY_INLINE Vec atan(Vec x) {
  const Vec size = hn::Abs(x);
  const auto is_far = hn::Gt(size, splat(1.0F));
  const Vec r = hn::IfThenElse(is_far, splat(1.0F) / size, size);
  const Vec square = r * r;
  const Vec fourth = square * square;
  const Vec even = polynomial(fourth, -0.333331525F, -0.142110243F, -0.0755199343F, -0.0163665209F);
  const Vec odd = polynomial(fourth, 0.199937686F, 0.106658928F, 0.0432094261F, 0.00292035984F);
  const Vec near = hn::MulAdd(r * square, hn::MulAdd(odd, square, even), r);
  return hn::CopySignToAbs(hn::IfThenElse(is_far, splat(std::numbers::pi_v<float> / 2) - near, near), x);
}

// Beyond 1/2, asin(x) is pi/2 - 2 asin(sqrt((1 - x) / 2)).
HWY_INLINE Vec asin_or_acos(Vec x, bool is_acos) {
  const Vec right_angle = splat(std::numbers::pi_v<float> / 2);
  const Vec size = hn::Abs(x);
  const auto is_far = hn::Gt(size, splat(0.5F));
  const Vec square = hn::IfThenElse(is_far, hn::NegMulAdd(size, splat(0.5F), splat(0.5F)), x * x);
  const Vec r = hn::IfThenElse(is_far, hn::Sqrt(square), size);
  const Vec near = hn::MulAdd(
      r * square, paired_polynomial(square, 0.166667521F, 0.0749530941F, 0.0454691499F, 0.0241847783F, 0.0421583056F),
      r);
  if (!is_acos) return hn::CopySign(hn::IfThenElse(is_far, hn::NegMulAdd(near, splat(2.0F), right_angle), near), x);
  const Vec far = hn::IfNegativeThenElse(x, right_angle - near, near);
  return hn::IfThenElse(is_far, far + far, right_angle - hn::CopySign(near, x));
}

// Below 1, where the two powers of sinh would cancel, it is its Taylor series.
HWY_INLINE Vec sinh_or_cosh(Vec x, bool is_cosh) {
  const Vec size = hn::Abs(x);
  const Vec rising = exp(size, 0.5F);
  const Vec falling = splat(0.25F) / rising;
  if (is_cosh) return at_least(rising + falling, splat(1.0F));
  const Vec near = x * polynomial(x * x, 1.0F, 1.0F / 6, 1.0F / 120, 1.0F / 5040, 1.0F / 362880);
  return hn::IfThenElse(hn::Lt(size, splat(1.0F)), near, hn::CopySignToAbs(rising - falling, x));
}

// ln(1 + sum), where the sum is about 2 x. A huge x takes the place of its sum, which may have overflowed.
HWY_INLINE Vec log1p_of_double(Vec x, Vec sum) {
  const auto is_huge = hn::Gt(x, splat(0x1p30F));
  return log1p(hn::IfThenElse(is_huge, x, sum)) + hn::IfThenElseZero(is_huge, splat(std::numbers::ln2_v<float>));
}

HWY_INLINE Vec asinh(Vec x) {
  const Vec size = hn::Abs(x);
  const Vec square = x * x;
  return hn::CopySignToAbs(log1p_of_double(size, size + square / (hn::Sqrt(square + splat(1.0F)) + splat(1.0F))), x);
}

HWY_INLINE Vec acosh(Vec x) {
  const Vec excess = x - splat(1.0F);
  return log1p_of_double(x, hn::MulAdd(hn::Sqrt(excess), hn::Sqrt(x + splat(1.0F)), excess));
}

HWY_INLINE Vec atanh(Vec x) {
  const Vec size = hn::Abs(x);
  return hn::CopySign(splat(0.5F) * log1p((size + size) / (splat(1.0F) - size)), x);
}

}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
