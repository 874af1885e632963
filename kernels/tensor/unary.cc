#include "kernels/tensor/unary.h"

#include "kernels/base/denormals.h"
#include "kernels/tensor/unary_scalar.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/tensor/unary.cc"
#include <hwy/foreach_target.h>

#include "kernels/tensor/math-inl.h"
#include "kernels/tensor/trigonometry-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

struct Operands {
  Block block;
  const float* input;
  const float* residual;
  float* output;
};

template <typename Function>
HWY_NOINLINE void map(Operands operands, Function function) {
  const auto [rows, columns, stride] = operands.block;
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t end = row * stride + columns;
    HWY_UNROLL(1)
    for (int64_t i = row * stride; i < end; i += kLanes) {
      Vec x = load(operands.input + i);
      if (operands.residual != nullptr) x += load(operands.residual + i);
      store_up_to(function(x), operands.output + i, end - i);
    }
  }
}

HWY_INLINE Vec hard_sigmoid(Vec x, float alpha, float beta) {
  return clamp(hn::MulAdd(x, splat(alpha), splat(beta)), hn::Zero(kTag), splat(1.0F));
}

HWY_INLINE Vec bounded(Vec exponent) { return clamp(exponent, splat(-127.0F), splat(128.0F)); }

// x / (1 + 2^exponent), for a bounded exponent.
HWY_INLINE Vec gated(Vec x, Vec exponent) {
  const Vec rounded = exponent + splat(kRounder);
  return x / hn::MulAdd(exp2_of_fraction(exponent - (rounded - splat(kRounder))), power_of_two(rounded), splat(1.0F));
}

HWY_NOINLINE void gate_all(int64_t count, const float* x, const float* exponents, float* output) {
  HWY_UNROLL(1)
  for (int64_t i = 0; i < count; i += kLanes)
    store_up_to(gated(load(x + i), load(exponents + i)), output + i, count - i);
}

// Gates by a polynomial of x. It takes two passes over a piece, as the instructions of both together wait for each
// other in a longer chain than a core can look past.
template <typename Exponent>
HWY_NOINLINE void map_gated(Operands operands, Exponent exponent) {
  constexpr int64_t kPiece = 512;  // Floats.
  const auto [rows, columns, stride] = operands.block;
  alignas(kAlignment) float arguments[kPiece];
  alignas(kAlignment) float exponents[kPiece];
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t first = row * stride, end = first + columns; first < end; first += kPiece) {
      const int64_t count = std::min(kPiece, end - first);
      HWY_UNROLL(1)
      for (int64_t i = 0; i < count; i += kLanes) {
        Vec x = load(operands.input + first + i);
        if (operands.residual != nullptr) x += load(operands.residual + first + i);
        store(x, arguments + i);
        store(bounded(exponent(x)), exponents + i);
      }
      gate_all(count, arguments, exponents, operands.output + first);
    }
  }
}

// log2(1 / P - 1) of the normal distribution's P, fitted so that P is within 3e-8.
HWY_INLINE Vec gelu_exponent(Vec x) {
  return x * polynomial(x * x, -2.30220938F, -0.104835123F, 9.40492318e-05F, 0.00015957994F, -1.14398335e-05F,
                        3.81631253e-07F, -5.06723508e-09F);
}

// (1 + tanh(u)) / 2 is sigmoid(2u).
HWY_INLINE Vec gelu_tanh_exponent(Vec x) {
  constexpr double kSlope = -1.5957691216057308 * std::numbers::log2e;
  return x * polynomial(x * x, static_cast<float>(kSlope), static_cast<float>(kSlope * 0.044715));
}

HWY_INLINE Vec where_negative(Vec x, Vec replacement) {
  return hn::IfThenElse(hn::Lt(x, hn::Zero(kTag)), replacement, x);
}

// The functions that few models spend time in share one loop, which calls this for each vector.
HWY_NOINLINE Vec rare_function(const Activation& function, Vec x) {
  using enum UnaryKind;
  const Vec zero = hn::Zero(kTag);
  switch (function.kind) {
    case kSign: return hn::IfThenElse(hn::Gt(hn::Abs(x), zero), hn::CopySignToAbs(splat(1.0F), x), x);
    case kSoftplus: return at_least(x, zero) + log1p(exp_of_nonpositive(hn::Or(x, splat(-0.0F))));
    case kLog1p: return log1p(x);
    case kTan: return tan(x);
    case kSinh:
    case kCosh: return sinh_or_cosh(x, function.kind == kCosh);
    case kAsinh: return asinh(x);
    case kAcosh: return acosh(x);
    case kAtanh: return atanh(x);
    case kAffine: return hn::MulAdd(x, splat(function.alpha), splat(function.beta));
    case kThreshold: return hn::IfThenElseZero(hn::Gt(x, splat(function.alpha)), x);
    case kScaledTanh: return splat(function.alpha) * tanh(x * splat(function.beta));
    case kSoftsign: return x / (hn::Abs(x) + splat(1.0F));
    default: return x;
  }
}

void activate_block(const Activation& function, Block block, const float* input, const float* residual, float* output) {
  using enum UnaryKind;
  const Operands operands = {block, input, residual, output};
  const float alpha = function.alpha;
  const float beta = function.beta;
#define PITH_CASE(kind, expression) \
  case kind: map(operands, [=](Vec x) HWY_ATTR { return expression; }); return
  switch (function.kind) {
    PITH_CASE(kIdentity, x);
    PITH_CASE(kClamp, clamp(x, splat(alpha), splat(beta)));
    PITH_CASE(kLeakyRelu, where_negative(x, hn::Mul(x, splat(alpha))));
    PITH_CASE(kHardSigmoid, hard_sigmoid(x, alpha, beta));
    PITH_CASE(kHardSwish, hn::Mul(x, hard_sigmoid(x, alpha, beta)));
    PITH_CASE(kSigmoid, sigmoid(x));
    PITH_CASE(kSilu, gated(x, bounded(hn::Mul(x, splat(-alpha * std::numbers::log2e_v<float>)))));
    PITH_CASE(kTanh, tanh(x));
    PITH_CASE(kErf, erf(x));
    PITH_CASE(kExp, exp(x));
    PITH_CASE(kSqrt, hn::Sqrt(x));
    PITH_CASE(kReciprocal, splat(1.0F) / x);
    PITH_CASE(kAbs, hn::Abs(x));
    PITH_CASE(kNeg, hn::Neg(x));
    PITH_CASE(kRound, hn::CopySign(hn::Round(x), x));
    PITH_CASE(kLog, log_plus(x, hn::Zero(kTag)));
    PITH_CASE(kAtan, atan(x));
    case kGelu: return map_gated(operands, [](Vec x) HWY_ATTR { return gelu_exponent(x); });
    case kGeluTanh: return map_gated(operands, [](Vec x) HWY_ATTR { return gelu_tanh_exponent(x); });
    case kFloor:
    case kCeil:  // It is -floor(-x).
      map(operands, [flip = function.kind == kCeil ? -0.0F : 0.0F](Vec x)
                        HWY_ATTR { return hn::CopySign(hn::Floor(hn::Xor(x, splat(flip))), x); });
      return;
    case kAsin:
    case kAcos:
      map(operands, [is_acos = function.kind == kAcos](Vec x) HWY_ATTR { return asin_or_acos(x, is_acos); });
      return;
    case kExpm1:
    case kElu:
      map(operands, [alpha, is_elu = function.kind == kElu](Vec x) HWY_ATTR {
        const Vec y = expm1(x);
        return is_elu ? where_negative(x, y * splat(alpha)) : y;
      });
      return;
    case kSin:
    case kCos:
      map(operands, [is_cos = function.kind == kCos](Vec x) HWY_ATTR { return sin_or_cos(x, is_cos); });
      return;
    default: map(operands, [&function](Vec x) HWY_ATTR { return rare_function(function, x); });
  }
#undef PITH_CASE
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {

void activate(const Cpu& cpu, const Activation& activation, Block block, const float* input, const float* residual,
              float* output) {
  if (block.stride == block.columns) block = {1, block.rows * block.columns, 0};
#if PITH_ARMV7
  if (keeps_denormals())
    return activate_with_denormals(PITH_SIMD(cpu, activate_block), activation, block, input, residual, output);
#endif
  PITH_SIMD(cpu, activate_block)(activation, block, input, residual, output);
}

void unary(const Machine& machine, const Activation& function, Element element, int64_t count, const void* input,
           void* output) {
  machine.threads->for_ranges(count, 1, [&](int, int64_t begin, int64_t end) {
    if (element == Element::kFloat32) {
      activate(machine.cpu, function, {1, end - begin, 0}, static_cast<const float*>(input) + begin, nullptr,
               static_cast<float*>(output) + begin);
      return;
    }
    for (int64_t i = begin; i < end; ++i) {
      static_cast<double*>(output)[i] = evaluate(function, static_cast<const double*>(input)[i]);
    }
  });
}

}  // namespace pith::kernels
#endif
