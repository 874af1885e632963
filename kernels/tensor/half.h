// Sixteen-bit floats. Conversions round to nearest even, and work while denormals are flushed.
#pragma once

#include <bit>
#include <cstdint>

namespace pith::kernels {

inline float from_float16(uint16_t half) {
  const uint32_t sign = static_cast<uint32_t>(half & 0x8000U) << 16;
  const uint32_t size = half & 0x7FFFU;
  if (size < 0x400) return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(static_cast<float>(size) * 0x1p-24F));
  const uint32_t rebias = size >= 0x7C00 ? 255 - 31 : 127 - 15;
  return std::bit_cast<float>(sign | ((size << 13) + (rebias << 23)));
}

inline uint16_t to_float16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t size = bits & 0x7FFFFFFFU;
  uint32_t half = 0;
  if (size >= 0x47800000U) {
    half = size > 0x7F800000U ? 0x7E00 : 0x7C00;
  } else if (size < 0x38800000U) {
    // Next to one half, floats are as far apart as float16's denormals, so the addition does the rounding.
    half = std::bit_cast<uint32_t>(std::bit_cast<float>(size) + 0.5F) - std::bit_cast<uint32_t>(0.5F);
  } else {
    half = (size - ((127U - 15U) << 23) + 0xFFFU + ((size >> 13) & 1U)) >> 13;
  }
  return static_cast<uint16_t>(((bits >> 16) & 0x8000U) | half);
}

inline float from_bfloat16(uint16_t half) { return std::bit_cast<float>(static_cast<uint32_t>(half) << 16); }

inline uint16_t to_bfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if ((bits & 0x7FFFFFFFU) > 0x7F800000U) return static_cast<uint16_t>((bits >> 16) | 0x40U);
  return static_cast<uint16_t>((bits + 0x7FFFU + ((bits >> 16) & 1U)) >> 16);
}

}  // namespace pith::kernels
