// Quantized tensors, and their conversions element by element.
#pragma once

#include <algorithm>

#include "kernels/tensor/unary.h"

namespace pith::kernels {

// How a tensor's elements stand for numbers. For int8 and uint8, a quantized value q means (q - zero) * scale.
struct Quantization {
  Element type = Element::kFloat32;
  float scale = 1;
  int32_t zero_point = 0;

  [[nodiscard]] bool is_quantized() const { return element_size(type) == 1; }
  // Added to a quantized value, this makes it unsigned.
  [[nodiscard]] int32_t offset() const { return type == Element::kInt8 ? 128 : 0; }
  // The same numbers, once the top bits of unsigned values are flipped.
  [[nodiscard]] Quantization as_signed() const { return {Element::kInt8, scale, zero_point + offset() - 128}; }
  // The value of as_signed() that a clamp to that number stops at.
  [[nodiscard]] int8_t signed_bound(float number) const {
    constexpr float kRounder = 12582912;  // Adding it leaves no fraction.
    const float steps = std::max(-256.0F, std::min(256.0F, number / scale)) + kRounder - kRounder;
    return static_cast<int8_t>(std::clamp(static_cast<int32_t>(steps) + as_signed().zero_point, -128, 127));
  }

  friend bool operator==(const Quantization&, const Quantization&) = default;
};

// Halves go to the even value, and NaN to the lowest.
void quantize(const Cpu& cpu, const Quantization& to, int64_t count, const float* input, uint8_t* output);
// The same with a product in place of the quotient, which may move a result that lies just between two quantized
// values.
void quantize_quickly(const Cpu& cpu, const Quantization& to, int64_t count, const float* input, uint8_t* output);
void dequantize(const Cpu& cpu, const Quantization& from, int64_t count, const uint8_t* input, float* output);

// Stores a kernel's results from element `start` on: quantized quickly, or as they are if `to` has four bytes.
void write_results(const Cpu& cpu, const Quantization& to, int64_t count, const float* results, void* output,
                   int64_t start);

// The uint8 quantization that just spans the numbers and zero. If one is NaN, so is the scale.
Quantization spanning_quantization(const Cpu& cpu, int64_t count, const float* input);

}  // namespace pith::kernels
