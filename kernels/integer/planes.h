// Between channels-first floats and channels-last quantized values in one pass, as at the two ends of a network.
#pragma once

#include "kernels/integer/quantization.h"

namespace pith::kernels {

// The floats are [images, channels, pixels], and the quantized values [images, pixels, channels].
struct Planes {
  int64_t images;
  int64_t channels;
  int64_t pixels;
};

void quantize_planes(const Machine& machine, const Quantization& to, const Planes& planes, const float* input,
                     uint8_t* output);
void dequantize_to_planes(const Machine& machine, const Quantization& from, const Planes& planes, const uint8_t* input,
                          float* output);

}  // namespace pith::kernels
