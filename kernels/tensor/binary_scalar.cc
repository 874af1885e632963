#include "kernels/tensor/binary_scalar.h"

#include <cmath>
#include <cstring>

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
  const T* b;
  void* output;

  template <typename Function>
  void map(Function function) const {
    auto* results = static_cast<decltype(function(T{}, T{}))*>(output);
    std::transform(a, a + count, b, results, function);
  }

  // Four at a time, which becomes vector code even when this file is compiled for size.
  template <typename Function>
  void map_fours(Function function) const {
    auto* results = static_cast<T*>(output);
    int64_t i = 0;
    for (; i + 4 <= count; i += 4) {
      const T four[] = {function(a[i], b[i]), function(a[i + 1], b[i + 1]), function(a[i + 2], b[i + 2]),
                        function(a[i + 3], b[i + 3])};
      std::memcpy(results + i, four, sizeof(four));
    }
    for (; i < count; ++i) results[i] = function(a[i], b[i]);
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
    case BinaryKind::kAdd: return row.map_fours([](T a, T b) { return plus(a, b); });
    case BinaryKind::kSub: return row.map_fours([](T a, T b) { return minus(a, b); });
    case BinaryKind::kMul:
      return row.map_fours([](T a, T b) { return times(a, b); });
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

void compute(BinaryKind kind, const Row<uint8_t>& row) {
  if (kind == BinaryKind::kXor)
    return row.map([](uint8_t a, uint8_t b) { return static_cast<uint8_t>((a != 0) != (b != 0)); });
  if (kind == BinaryKind::kOr) return row.map([](uint8_t a, uint8_t b) { return static_cast<uint8_t>((a | b) != 0); });
  row.map([](uint8_t a, uint8_t b) { return static_cast<uint8_t>(std::min(a, b) != 0); });
}

// An operand that is the same all along a row is repeated in a buffer, so that each function needs only one loop.
template <typename T>
bool compute_all(BinaryKind kind, const BinaryWalk& walk, const T* a, const T* b, std::byte* output) {
  using enum BinaryKind;
  constexpr int64_t kAtOnce = 2048 / sizeof(T);
  const bool divides = std::is_integral_v<T> && (kind == kDiv || kind == kMod || kind == kFmod);
  const int64_t output_bytes = kind == kEqual || kind == kLess || kind == kLessOrEqual ? 1 : sizeof(T);
  const int64_t columns = walk.columns();
  const auto& steps = walk.axes[0].stride;
  const bool repeats_a = steps[0] == 0 && steps[1] != 0;
  const bool repeats_b = steps[1] == 0;
  bool defined = true;
  T repeated[kAtOnce];
  walk.for_rows(0, walk.rows(), [&](BinaryWalk::Offsets at, int64_t rows) {
    for (; rows > 0 && defined; --rows, walk.move(at, 1, 1)) {
      if (repeats_a || repeats_b) std::fill_n(repeated, std::min(columns, kAtOnce), repeats_a ? a[at[0]] : b[at[1]]);
      for (int64_t first = 0; first < columns && defined; first += kAtOnce) {
        const Row<T> row = {std::min(columns - first, kAtOnce), repeats_a ? repeated : a + at[0] + first,
                            repeats_b ? repeated : b + at[1] + first, output + (at[2] + first) * output_bytes};
        defined = !divides || std::find(row.b, row.b + row.count, T{}) == row.b + row.count;
        if (defined) compute(kind, row);
      }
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
  switch (element) {
    case Element::kBool: return typed(uint8_t{});
    case Element::kInt32: return typed(int32_t{});
    case Element::kInt64: return typed(int64_t{});
    case Element::kUint64: return typed(uint64_t{});
    default: return typed(double{});
  }
}

}  // namespace pith::kernels
