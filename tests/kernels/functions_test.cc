// Holds the float32 functions to the error bounds that docs/operators.md states, against the C library in double
// precision.
#include <bit>
#include <cfloat>
#include <numbers>

#include "kernels/tensor/binary.h"
#include "kernels/tensor/unary.h"
#include "tests/support/machines.h"

namespace pith::tests {
namespace {

using namespace kernels;

constexpr float kLandmarks[] = {0,       FLT_TRUE_MIN, FLT_MIN, 1e-20F,  0.5F,      1,      1.5F, 2,       2.5F,
                                3,       10,           88.5F,   89.4F,   89.5F,     103.9F, 6400, 0x1p19F, 0x1p23F,
                                0x1p24F, 0x1p31F,      1e22F,   FLT_MAX, HUGE_VALF, NAN};

// Evenly spaced bit patterns, the landmarks with their neighbours, and the floats nearest to multiples of pi/2.
// PITH_FLOAT_STEP sets the spacing.
Floats whole_range() {
  const char* given = std::getenv("PITH_FLOAT_STEP");
  const uint64_t step = given != nullptr ? std::strtoul(given, nullptr, 10) : 1000003 / rounds(30);
  std::vector<float> sizes = {0x1.f37c8ap+95F, 0x1.47d0fep+34F, 0x1.f9cbe2p+7F};  // The nearest of all.
  for (uint64_t bits = 0; bits <= 0x7F800000; bits += step)
    sizes.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  for (const float x : kLandmarks)
    sizes.insert(sizes.end(), {x, std::nextafter(x, 0.0F), std::nextafter(x, HUGE_VALF)});
  for (int64_t n = 1; n < 1000000; n += 1 + n / rounds(500))
    sizes.push_back(static_cast<float>(n * std::numbers::pi / 2));
  Floats values(2 * std::ssize(sizes));
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = i % 2 == 0 ? sizes[i / 2] : -sizes[i / 2];
  return values;
}

// In units in the last place of the larger of `exact` and `floor`. A wrong NaN, infinity or sign of zero is infinitely
// wrong.
double ulps_off(float actual, double exact, double floor = 0) {
  const auto rounded = static_cast<float>(exact);
  if (std::isnan(exact) || std::isnan(actual)) return std::isnan(exact) == std::isnan(actual) ? 0 : HUGE_VAL;
  if (std::isinf(rounded) || (exact == 0 && floor == 0))
    return std::bit_cast<uint32_t>(actual) == std::bit_cast<uint32_t>(rounded) ? 0 : HUGE_VAL;
  return std::abs(actual - exact) / std::ldexp(1, std::ilogb(std::max({std::abs(exact), floor, double{FLT_MIN}})) - 23);
}

template <typename Check>
void for_each_isa(const Check& check) {
  Threads one;
  for (int isa = 0; isa <= static_cast<int>(detect_cpu().isa); ++isa) {
    INFO(std::string(isa_name(static_cast<Isa>(isa))));
    check(Machine{detect_cpu(static_cast<Isa>(isa)), &one});
  }
}

struct Bounded {
  Activation function;
  double ulps;
  double (*exact)(double);
  bool is_relative_to_x = false;  // A product of x and a gate has only the gate's absolute accuracy.
};

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

// MinGW's sin and cos are wrong for large angles, but its tan is not.
double sine(double x) { return std::abs(x) < 1 ? std::sin(x) : 2 / (std::tan(x / 2) + 1 / std::tan(x / 2)); }
double cosine(double x) { return std::abs(x) < 1 ? std::cos(x) : sine(x) / std::tan(x); }

#define PITH_LIKE(kind, ulps, name) {{UnaryKind::kind}, ulps, [](double x) { return std::name(x); }}
constexpr Bounded kBounded[] = {
    PITH_LIKE(kAbs, 0, fabs),
    PITH_LIKE(kFloor, 0, floor),
    PITH_LIKE(kCeil, 0, ceil),
    PITH_LIKE(kRound, 0, nearbyint),
    PITH_LIKE(kSqrt, 0.5, sqrt),
    PITH_LIKE(kLog, 1, log),
    PITH_LIKE(kLog1p, 2, log1p),
    PITH_LIKE(kExp, 4, exp),
    PITH_LIKE(kExpm1, 2, expm1),
    {{UnaryKind::kSin}, 3, sine},
    {{UnaryKind::kCos}, 3, cosine},
    PITH_LIKE(kTan, 5, tan),
    PITH_LIKE(kAsin, 4, asin),
    PITH_LIKE(kAcos, 4, acos),
    PITH_LIKE(kAtan, 3, atan),
    PITH_LIKE(kSinh, 4, sinh),
    PITH_LIKE(kCosh, 4, cosh),
    PITH_LIKE(kTanh, 7, tanh),
    PITH_LIKE(kAsinh, 3, asinh),
    {{UnaryKind::kAcosh}, 3, [](double x) { return x < 1 ? NAN : std::acosh(x); }},  // musl's lacks the NaN.
    PITH_LIKE(kAtanh, 3, atanh),
    PITH_LIKE(kErf, 7, erf),
    {{UnaryKind::kNeg}, 0, [](double x) { return -x; }},
    {{UnaryKind::kSign}, 0, [](double x) { return x > 0   ? 1
                                                  : x < 0 ? -1
                                                          : x; }},
    {{UnaryKind::kThreshold, 1}, 0, [](double x) { return x > 1 ? x : 0; }},
    {{UnaryKind::kReciprocal}, 0.5, [](double x) { return 1 / x; }},
    {{UnaryKind::kAffine, 0.5F, 3}, 0.5, [](double x) { return x / 2 + 3; }},
    {{UnaryKind::kSoftsign}, 2, [](double x) { return x / (1 + std::abs(x)); }},
    {{UnaryKind::kElu, 2}, 2, [](double x) { return x < 0 ? 2 * std::expm1(x) : x; }},
    {{UnaryKind::kScaledTanh, 0.5F, 2}, 7, [](double x) { return std::tanh(2 * x) / 2; }},
    {{UnaryKind::kSigmoid}, 5, logistic},
    {{UnaryKind::kSoftplus}, 5, [](double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }},
    {{UnaryKind::kSilu, 1}, 3, [](double x) { return x * logistic(x); }, true},
    {{UnaryKind::kGelu}, 3, [](double x) { return x / 2 * std::erfc(-x / std::numbers::sqrt2); }, true},
    {{UnaryKind::kGeluTanh},
     3,
     [](double x) { return x * logistic(1.5957691216057308 * (x + 0.044715 * x * x * x)); },
     true},
};
#undef PITH_LIKE

TEST_CASE("functions of one float stay within their bounds across the whole range") {
  const Floats input = whole_range();
  const Floats output(std::ssize(input));
  std::vector<double> exact(input.size());
  for (const Bounded& bounded : kBounded) {
    std::ranges::transform(input, exact.begin(), bounded.exact);
    for_each_isa([&](const Machine& machine) {
      unary(machine, bounded.function, Element::kFloat32, std::ssize(input), input.data(), output.data());
      std::pair<double, float> worst = {0, 0.0F};
      for (int64_t i = 0; i < std::ssize(input); ++i)
        worst = std::max(worst,
                         {ulps_off(output[i], exact[i], bounded.is_relative_to_x ? std::abs(input[i]) : 0), input[i]});
      INFO("function ", static_cast<int>(bounded.function.kind), " at ", worst.second);
      CHECK(worst.first <= bounded.ulps);
      CHECK(output.slack_is_untouched());
    });
  }
}

TEST_CASE("the sine and cosine of a huge float64 are right") {
  Threads one;
  const double angle = 1e22;
  for (const auto& [kind, exact] :
       {std::pair(UnaryKind::kSin, -0.8522008497671888), {UnaryKind::kCos, 0.5232147853951389}}) {
    double result = 0;
    unary({detect_cpu(), &one}, {kind}, Element::kFloat64, 1, &angle, &result);
    CHECK(std::abs(result - exact) < 1e-15);
  }
}

TEST_CASE("functions give the round results that models count on") {
  using enum UnaryKind;
  const std::tuple<UnaryKind, float, float> cases[] = {{kExp, 0, 1},
                                                       {kCos, 0, 1},
                                                       {kCosh, 0, 1},
                                                       {kSigmoid, 0, 0.5F},
                                                       {kTanh, 10, 1},
                                                       {kSigmoid, 20, 1},
                                                       {kErf, 4, 1},
                                                       {kExpm1, -20, -1},
                                                       {kSin, std::numbers::pi_v<float> / 2, 1},
                                                       {kLog, 8, static_cast<float>(3 * std::numbers::ln2)}};
  for_each_isa([&](const Machine& machine) {
    for (const auto& [kind, x, expected] : cases) {
      const Floats value(1);
      value[0] = x;
      unary(machine, {kind}, Element::kFloat32, 1, value.data(), value.data());
      CHECK(value[0] == expected);
    }
  });
}

double floored_remainder(double a, double b) {
  const double remainder = std::fmod(a, b);
  return remainder == 0 ? std::copysign(0.0, b) : (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

// Every pair of landmarks, then in turn: any bits, moderate numbers, a base near 1 with a large exponent, and whole
// numbers.
std::pair<Floats, Floats> operand_pairs() {
  constexpr int64_t kSigned = 2 * std::ssize(kLandmarks);
  const int64_t count = kSigned * kSigned + rounds(100000);
  Random random(0);
  std::pair<Floats, Floats> pairs = {random.floats(count, 20), random.floats(count, 20)};
  const auto landmark = [](int64_t i) { return i % 2 == 0 ? kLandmarks[i / 2] : -kLandmarks[i / 2]; };
  const auto any_bits = [&] { return std::bit_cast<float>(static_cast<uint32_t>(random.between(0, UINT32_MAX))); };
  for (int64_t i = 0; i < count; ++i) {
    float& a = pairs.first[i];
    float& b = pairs.second[i];
    if (i < kSigned * kSigned) {
      std::tie(a, b) = std::pair(landmark(i / kSigned), landmark(i % kSigned));
    } else if (i % 4 != 1) {
      std::tie(a, b) = i % 4 == 0   ? std::pair{any_bits(), any_bits()}
                       : i % 4 == 2 ? std::pair(1 + a / 50, b * 15)
                                    : std::pair(std::round(a), std::round(b));
    }
  }
  return pairs;
}

TEST_CASE("a power is rounded all but correctly, and a remainder is exact") {
  const std::tuple<BinaryKind, double, double (*)(double, double)> functions[] = {
      {BinaryKind::kPow, 0.51, [](double a, double b) { return std::pow(a, b); }},
      {BinaryKind::kFmod, 0, [](double a, double b) { return std::fmod(a, b); }},
      {BinaryKind::kMod, 0.5, floored_remainder}};
  const auto [a, b] = operand_pairs();
  const Floats output(std::ssize(a));
  BinaryWalk walk;
  walk.add_outer(std::ssize(a), {1, 1, 1});
  for (const auto& [kind, ulps, exact] : functions) {
    for_each_isa([&](const Machine& machine) {
      CHECK(binary(machine, kind, Element::kFloat32, walk, a.data(), b.data(), output.data()));
      std::pair<double, int64_t> worst = {0, 0};
      for (int64_t i = 0; i < std::ssize(a); ++i) {
        worst = std::max(worst, {ulps_off(output[i], exact(a[i], b[i])), i});
      }
      INFO("function ", static_cast<int>(kind), " at ", a[worst.second], " and ", b[worst.second]);
      CHECK(worst.first <= ulps);
    });
  }
}

}  // namespace
}  // namespace pith::tests
