#include "kernels/tensor/binary_scalar.h"

#include <cmath>

#include "kernels/base/scalar.h"

namespace pith::kernels {
namespace {

template <typename T>
constexpr bool is_negative(T x) {
  if constexpr (std::is_signed_v<T>) return x < 0;
  return false;
}

// The lowest integer over -1 would trap; it wraps instead.
template <typename T>
constexpr bool may_trap(T divisor) {
  return std::is_integral_v<T> && is_negative(divisor) && divisor == static_cast<T>(-1);
}

template <typename T>
T quotient(T a, T b) {
  return may_trap(b) ? minus(T{}, a) : a / b;
}

template <typename T>
T truncated_remainder(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return may_trap(b) ? T{} : a % b;
  } else {
    return std::fmod(a, b);
  }
}

template <typename T>
T floored_remainder(T a, T b) {
  const T remainder = truncated_remainder(a, b);
  if (remainder == 0) return std::is_floating_point_v<T> && is_negative(b) ? static_cast<T>(-0.0) : T{};
  return is_negative(remainder) != is_negative(b) ? plus(remainder, b) : remainder;
}

template <typename T>
T power(T base, T exponent) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::pow(base, exponent);
  } else {
    if (is_negative(exponent) && base != 1 && !may_trap(base)) return 0;
    T result = 1;
    for (auto bits = static_cast<Wrapping<T>>(exponent); bits != 0; bits >>= 1, base = times(base, base)) {
      if ((bits & 1) != 0) result = times(result, base);
    }
    return result;
  }
}

template <typename T>
bool shifts_out(T amount) {
  return static_cast<Wrapping<T>>(amount) >= 8 * sizeof(T);
}

template <typename T>
struct Row {
  int64_t count;
  const T* a;
  int64_t a_step;
  const T* b;
  int64_t b_step;
  void* output;

  template <typename Function>
  void map(Function function) const {
    auto* results = static_cast<decltype(function(T{}, T{}))*>(output);
    for (int64_t i = 0; i < count; ++i) results[i] = function(a[i * a_step], b[i * b_step]);
  }
};

#define PITH_CASE(kind, expression) \
  case BinaryKind::kind: row.map([](T a, T b) { return expression; }); return

template <typename T>
void compute_bits(BinaryKind kind, const Row<T>& row) {
  switch (kind) {
    PITH_CASE(kAnd, static_cast<T>(a & b));
    PITH_CASE(kOr, static_cast<T>(a | b));
    PITH_CASE(kXor, static_cast<T>(a ^ b));
    PITH_CASE(kShiftLeft, shifts_out(b) ? T{} : static_cast<T>(static_cast<Wrapping<T>>(a) << b));
    PITH_CASE(kShiftRight, shifts_out(b) ? static_cast<T>(is_negative(a) ? -1 : 0) : static_cast<T>(a >> b));
    default: return;
  }
}

template <typename T>
void compute(BinaryKind kind, const Row<T>& row) {
  switch (kind) {
    PITH_CASE(kAdd, plus(a, b));
    PITH_CASE(kSub, minus(a, b));
    PITH_CASE(kMul, times(a, b));
    PITH_CASE(kDiv, quotient(a, b));
    PITH_CASE(kMin, minimum(a, b));
    PITH_CASE(kMax, maximum(a, b));
    PITH_CASE(kPRelu, is_negative(a) ? times(a, b) : a);
    PITH_CASE(kPow, power(a, b));
    PITH_CASE(kMod, floored_remainder(a, b));
    PITH_CASE(kFmod, truncated_remainder(a, b));
    PITH_CASE(kEqual, static_cast<uint8_t>(a == b));
    PITH_CASE(kLess, static_cast<uint8_t>(a < b));
    PITH_CASE(kLessOrEqual, static_cast<uint8_t>(a <= b));
    default:
      if constexpr (std::is_integral_v<T>) compute_bits(kind, row);
  }
}

#undef PITH_CASE

template <typename T>
bool compute_all(BinaryKind kind, const BinaryWalk& walk, const T* a, const T* b, std::byte* output) {
  using enum BinaryKind;
  const bool divides = std::is_integral_v<T> && (kind == kDiv || kind == kMod || kind == kFmod);
  const int64_t output_bytes = kind == kEqual || kind == kLess || kind == kLessOrEqual ? 1 : sizeof(T);
  const auto& steps = walk.axes[0].stride;
  bool defined = true;
  walk.for_rows(0, walk.rows(), [&](BinaryWalk::Offsets at, int64_t rows) {
    for (; rows > 0 && defined; --rows, walk.move(at, 1, 1)) {
      const Row<T> row = {walk.columns(), a + at[0], steps[0], b + at[1], steps[1], output + at[2] * output_bytes};
      for (int64_t i = 0; divides && defined && i < row.count; ++i) defined = row.b[i * row.b_step] != 0;
      if (defined) compute(kind, row);
    }
  });
  return defined;
}

}  // namespace

bool binary_scalar(BinaryKind kind, Element element, const BinaryWalk& walk, const void* a, const void* b,
                   void* output) {
  const auto typed = [&]<typename T>(T) {
    return compute_all(kind, walk, static_cast<const T*>(a), static_cast<const T*>(b), static_cast<std::byte*>(output));
  };
  return element == Element::kUint64 ? typed(uint64_t{}) : with_number(element, typed);
}

void select(const Walk<4>& walk, int64_t element_bytes, const uint8_t* condition, const void* a, const void* b,
            void* output) {
  with_size(element_bytes, [&]<typename T>(T) {
    walk.for_each([&](const Walk<4>::Offsets& at) {
      const T if_true = static_cast<const T*>(a)[at[1]];
      const T if_false = static_cast<const T*>(b)[at[2]];
      static_cast<T*>(output)[at[3]] = condition[at[0]] != 0 ? if_true : if_false;
    });
  });
}

}  // namespace pith::kernels
