// Resampling along one axis, as ONNX's Resize defines it. Several axes are resized one after another.
#pragma once

#include "kernels/tensor/reduce.h"
#include "kernels/tensor/weighted_sum.h"

namespace pith::kernels {

// All three in the order of the file format.
enum class Interpolation : uint8_t { kNearest, kLinear, kCubic };
enum class Rounding : uint8_t { kHalfDown, kHalfUp, kDown, kUp };
enum class Coordinates : uint8_t {
  kHalfPixel,
  kHalfPixelSymmetric,
  kPytorchHalfPixel,
  kAlignCorners,
  kAsymmetric,
  kTfHalfPixelForNearest,
  kCropAndResize,
};

struct ResizeMethod {
  Interpolation interpolation;
  Coordinates coordinates;
  Rounding rounding;
  bool antialias;
  bool exclude_outside;
  float cubic_a;
  float extrapolation;
};

struct ResizedAxis {
  int64_t input;
  int64_t output;
  float scale;
  float crop_start = 0;
  float crop_end = 1;
};

// With the defaults, it is what the taps take.
int64_t resize_scratch_bytes(const ResizeMethod& method, const ResizedAxis& axis, int64_t outer = 1, int64_t inner = 1,
                             int threads = 1);

// Takes that many bytes off the front of scratch memory.
AxisTaps find_axis_taps(const ResizeMethod& method, const ResizedAxis& axis, std::byte*& scratch);

// Resizes [outer, axis.input, inner] to [outer, axis.output, inner]. Elements are float32, unless the method is nearest
// without cropping.
void resize_axis(const Machine& machine, const ResizeMethod& method, const ResizedAxis& axis, int64_t outer,
                 int64_t inner, int64_t element_bytes, const void* input, void* output, std::byte* scratch);

}  // namespace pith::kernels
