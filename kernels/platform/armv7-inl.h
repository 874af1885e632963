// What ARMv7's NEON lacks: division, square roots and vectors of doubles. These overloads add them to Highway, or take
// the place of its templates, and go a lane at a time through the scalar unit. Only what our kernels use is here.
//
// Highway's own division and square root refine an estimate, which is inexact and wrong at infinity.
#pragma once  // There is only one instruction set here.

#include <hwy/highway.h>

#if HWY_ARCH_ARM_V7
// NOLINTBEGIN(readability-identifier-naming): the names are Highway's.
namespace hwy::HWY_NAMESPACE {

HWY_API Vec128<float> operator/(Vec128<float> a, Vec128<float> b) { return Vec128<float>(a.raw / b.raw); }

HWY_API Vec128<float> Sqrt(Vec128<float> x) {
  for (int i = 0; i < 4; ++i) x.raw[i] = __builtin_sqrtf(x.raw[i]);
  return x;
}

template <>
struct detail::Raw128<double, 2> {
  using type [[gnu::vector_size(16)]] = double;
};

using F64 = Vec128<double>;
using F64Tag = Full128<double>;

HWY_API F64 two_doubles(double first, double second) { return F64(F64::Raw{first, second}); }
HWY_API F64 Set(F64Tag /*tag*/, double value) { return two_doubles(value, value); }
HWY_API F64 LoadU(F64Tag /*tag*/, const double* from) { return two_doubles(from[0], from[1]); }
HWY_API void StoreU(F64 x, F64Tag /*tag*/, double* to) { __builtin_memcpy(to, &x.raw, sizeof(x.raw)); }

HWY_API F64 PromoteLowerTo(F64Tag /*tag*/, Vec128<float> x) { return two_doubles(x.raw[0], x.raw[1]); }
HWY_API F64 PromoteUpperTo(F64Tag /*tag*/, Vec128<float> x) { return two_doubles(x.raw[2], x.raw[3]); }
HWY_API Vec64<float> DemoteTo(Half<Full128<float>> /*tag*/, F64 x) {
  return Vec64<float>(float32x2_t{static_cast<float>(x.raw[0]), static_cast<float>(x.raw[1])});
}
HWY_API Vec128<uint64_t> BitCast(Full128<uint64_t> /*tag*/, F64 x) {
  return Vec128<uint64_t>(reinterpret_cast<uint64x2_t>(x.raw));
}
HWY_API F64 BitCast(F64Tag /*tag*/, Vec128<uint64_t> x) { return F64(reinterpret_cast<F64::Raw>(x.raw)); }

HWY_API F64 operator+(F64 a, F64 b) { return F64(a.raw + b.raw); }
HWY_API F64 operator-(F64 a, F64 b) { return F64(a.raw - b.raw); }
HWY_API F64 operator*(F64 a, F64 b) { return F64(a.raw * b.raw); }
HWY_API F64 operator/(F64 a, F64 b) { return F64(a.raw / b.raw); }
HWY_API F64 MulAdd(F64 a, F64 b, F64 c) { return F64(a.raw * b.raw + c.raw); }
HWY_API F64 NegMulAdd(F64 a, F64 b, F64 c) { return F64(c.raw - a.raw * b.raw); }
HWY_API F64 Min(F64 a, F64 b) { return F64(a.raw < b.raw ? a.raw : b.raw); }
HWY_API F64 Max(F64 a, F64 b) { return F64(a.raw > b.raw ? a.raw : b.raw); }
HWY_API F64 And(F64 a, F64 b) {
  return BitCast(F64Tag(), And(BitCast(Full128<uint64_t>(), a), BitCast(Full128<uint64_t>(), b)));
}

HWY_API Mask128<double> Lt(F64 a, F64 b) { return Mask128<double>(reinterpret_cast<uint64x2_t>(a.raw < b.raw)); }
HWY_API Mask128<double> Ge(F64 a, F64 b) { return Mask128<double>(reinterpret_cast<uint64x2_t>(a.raw >= b.raw)); }
HWY_API bool AllFalse(F64Tag /*tag*/, Mask128<double> mask) { return (mask.raw[0] | mask.raw[1]) == 0; }
HWY_API F64 IfThenElseZero(Mask128<double> mask, F64 x) {
  return And(BitCast(F64Tag(), Vec128<uint64_t>(mask.raw)), x);
}

}  // namespace hwy::HWY_NAMESPACE
// NOLINTEND(readability-identifier-naming)
#endif
