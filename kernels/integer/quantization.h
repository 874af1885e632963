// Quantized tensors, and their conversions element by element.
#pragma once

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
};

// Halves go to the even value, and NaN to the lowest.
void quantize(const Cpu& cpu, const Quantization& to, int64_t count, const float* input, uint8_t* output);
// The same with a product in place of the quotient, which may move a result that lies just between two quantized
// values.
void quantize_quickly(const Cpu& cpu, const Quantization& to, int64_t count, const float* input, uint8_t* output);
void dequantize(const Cpu& cpu, const Quantization& from, int64_t count, const uint8_t* input, float* output);

// activation(a + b), where b may be null.
struct Requantization {
  Quantization a;
  Quantization b;
  Quantization to;
  Activation activation;
};

void requantize(const Machine& machine, const Requantization& rule, int64_t count, const uint8_t* a, const uint8_t* b,
                uint8_t* output);

}  // namespace pith::kernels
