// Linear and cubic resampling of channels-last quantized images.
#pragma once

#include "kernels/integer/quantization.h"
#include "kernels/tensor/resize.h"

namespace pith::kernels {

// The method neither crops nor is nearest.
struct IntegerResize {
  ResizeMethod method;
  int64_t images;
  ResizedAxis down;
  ResizedAxis across;
  int64_t channels;
  Quantization from;
  Quantization to;
};

int64_t integer_resize_scratch_bytes(const Machine& machine, const IntegerResize& resize);

void resize_quantized(const Machine& machine, const IntegerResize& resize, const uint8_t* input, uint8_t* output,
                      std::byte* scratch);

}  // namespace pith::kernels
