// Sizes that every kernel agrees on, and integer helpers.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/platform/compiler.h"

namespace pith::kernels {

inline constexpr int kMaxRank = 8;

// Packed weights and scratch memory start at a multiple of this.
inline constexpr int64_t kAlignment = 64;

// Kernels may read, but never write, this many bytes past the end of any tensor.
inline constexpr int64_t kSlack = 64;

// A division by a variable is some 40 bytes of code, and the kernels have hundreds, so they share this one.
PITH_OUT_OF_LINE constexpr int64_t divide_up_by_variable(int64_t n, int64_t divisor) {
  return n / divisor + (n % divisor > 0 ? 1 : 0);
}

// Both round toward the named end for numerators of either sign. The divisor is positive.
constexpr int64_t divide_down(int64_t n, int64_t divisor) { return n / divisor - (n % divisor < 0 ? 1 : 0); }
constexpr int64_t divide_up(int64_t n, int64_t divisor) {
  return PITH_IS_CONSTANT(divisor) ? n / divisor + (n % divisor > 0 ? 1 : 0) : divide_up_by_variable(n, divisor);
}

constexpr int64_t round_up(int64_t n, int64_t multiple) { return divide_up(n, multiple) * multiple; }

// The room that `count` elements take in scratch memory, slack and alignment included.
template <typename T>
constexpr int64_t padded_bytes(int64_t count) {
  return round_up(count * static_cast<int64_t>(sizeof(T)) + kSlack, kAlignment);
}

// Takes `count` elements off the front of scratch memory.
template <typename T>
T* take(std::byte*& scratch, int64_t count) {
  T* start = reinterpret_cast<T*>(scratch);
  scratch += padded_bytes<T>(count);
  return start;
}

}  // namespace pith::kernels
