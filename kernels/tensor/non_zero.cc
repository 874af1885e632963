#include "kernels/tensor/non_zero.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "kernels/base/sizes.h"

namespace pith::kernels {
namespace {

// Up to 64 flags as bits, the first one lowest.
uint64_t flag_bits(int64_t count, const uint8_t* flags) {
  constexpr uint64_t kLowBits = 0x7F7F7F7F7F7F7F7F;
  constexpr uint64_t kGathersTopBits = 0x0002040810204081;
  uint64_t bits = 0;
  for (int64_t i = 0; i < std::min<int64_t>(count, 64); i += 8) {
    uint64_t eight = 0;
    std::memcpy(&eight, flags + i, sizeof(eight));
    bits |= ((((eight & kLowBits) + kLowBits) | eight) & ~kLowBits) * kGathersTopBits >> 56 << i;
  }
  return count < 64 ? bits & ((uint64_t{1} << count) - 1) : bits;
}

}  // namespace

int64_t count_true(int64_t count, const uint8_t* flags) {
  int64_t total = 0;
  for (int64_t i = 0; i < count; i += 64) total += std::popcount(flag_bits(count - i, flags + i));
  return total;
}

void list_true(std::span<const int64_t> shape, const uint8_t* flags, int64_t* positions) {
  int64_t count = 1;
  for (const int64_t size : shape) count *= size;
  int64_t position[kMaxRank] = {};
  int64_t reached = 0;
  for (int64_t i = 0; i < count; i += 64) {
    for (uint64_t bits = flag_bits(count - i, flags + i); bits != 0; bits &= bits - 1) {
      const int64_t element = i + std::countr_zero(bits);
      int64_t carry = element - reached;
      reached = element;
      for (size_t axis = shape.size(); axis-- > 0;) {
        position[axis] += carry;
        carry = position[axis] < shape[axis] ? 0 : position[axis] / shape[axis];
        positions[axis] = position[axis] -= carry * shape[axis];
      }
      positions += shape.size();
    }
  }
}

}  // namespace pith::kernels
