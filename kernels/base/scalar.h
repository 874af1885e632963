// Scalar arithmetic that is defined for every input: integers wrap, and NaN survives.
#pragma once

#include <limits>
#include <type_traits>

namespace pith::kernels {

template <typename T>
using Wrapping = typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>, std::type_identity<T>>::type;

template <typename T>
constexpr T plus(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) + static_cast<Wrapping<T>>(b));
}

template <typename T>
constexpr T minus(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) - static_cast<Wrapping<T>>(b));
}

template <typename T>
constexpr T times(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) * static_cast<Wrapping<T>>(b));
}

template <typename T>
constexpr bool is_nan(T x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

template <typename T>
constexpr T maximum(T a, T b) {
  return b > a || is_nan(b) ? b : a;
}

template <typename T>
constexpr T minimum(T a, T b) {
  return b < a || is_nan(b) ? b : a;
}

template <typename T>
constexpr T highest() {
  return std::numeric_limits<T>::has_infinity ? std::numeric_limits<T>::infinity() : std::numeric_limits<T>::max();
}

template <typename T>
constexpr T lowest() {
  if constexpr (std::is_floating_point_v<T>) return -highest<T>();
  return std::numeric_limits<T>::lowest();
}

}  // namespace pith::kernels
