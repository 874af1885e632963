#include "kernels/tensor/unary_scalar.h"

#include <cmath>
#include <numbers>

#include "kernels/base/scalar.h"

namespace pith::kernels {
namespace {

#ifdef __MINGW32__
// MinGW's sin and cos know only 66 bits of pi, so large angles go wrong. Its tan is the system's, which is right.
double sine(double x) { return std::fabs(x) < 1 ? std::sin(x) : 2 / (std::tan(x / 2) + 1 / std::tan(x / 2)); }
double cosine(double x) { return std::fabs(x) < 1 ? std::cos(x) : sine(x) / std::tan(x); }
#else
double sine(double x) { return std::sin(x); }
double cosine(double x) { return std::cos(x); }
#endif

}  // namespace

double evaluate(const Activation& function, double x) {
  using enum UnaryKind;
  const double alpha = function.alpha;
  const double beta = function.beta;
  const auto between = [](double value, double low, double high) { return minimum(maximum(value, low), high); };
  switch (function.kind) {
    case kIdentity: return x;
    case kClamp: return between(x, alpha, beta);
    case kLeakyRelu: return x < 0 ? alpha * x : x;
    case kHardSigmoid: return between(alpha * x + beta, 0, 1);
    case kHardSwish: return x * between(alpha * x + beta, 0, 1);
    case kSigmoid: return 1 / (1 + std::exp(-x));
    case kSilu: return x * (1 / (1 + std::exp(-alpha * x)));
    case kTanh: return std::tanh(x);
    case kGelu: return 0.5 * x * (1 + std::erf(x / std::numbers::sqrt2));
    case kGeluTanh: return 0.5 * x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case kErf: return std::erf(x);
    case kExp: return std::exp(x);
    case kSqrt: return std::sqrt(x);
    case kReciprocal: return 1 / x;
    case kAbs: return std::fabs(x);
    case kNeg: return -x;
    case kSign: return x == 0 || is_nan(x) ? x : std::copysign(1.0, x);
    case kFloor: return std::floor(x);
    case kCeil: return std::ceil(x);
    case kRound: return std::nearbyint(x);
    case kElu: return x < 0 ? alpha * std::expm1(x) : x;
    case kSoftplus: return maximum(x, 0.0) + std::log1p(std::exp(-std::fabs(x)));
    case kLog: return std::log(x);
    case kLog1p: return std::log1p(x);
    case kExpm1: return std::expm1(x);
    case kSin: return sine(x);
    case kCos: return cosine(x);
    case kTan: return std::tan(x);
    case kAsin: return std::asin(x);
    case kAcos: return std::acos(x);
    case kAtan: return std::atan(x);
    case kSinh: return std::sinh(x);
    case kCosh: return std::cosh(x);
    case kAsinh: return std::asinh(x);
    case kAcosh: return x < 1 ? NAN : std::acosh(x);  // musl gives an infinity for some negative numbers.
    case kAtanh: return std::atanh(x);
    case kAffine: return alpha * x + beta;
    case kThreshold: return x > alpha ? x : 0;
    case kScaledTanh: return alpha * std::tanh(beta * x);
    case kSoftsign: return x / (1 + std::fabs(x));
  }
  return x;
}

}  // namespace pith::kernels
