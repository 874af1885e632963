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
  // A part of an axis has the whole one's sizes here, and its own places in that.
  int64_t whole_input = 0;
  int64_t whole_output = 0;
  int64_t first_input = 0;
  int64_t first_output = 0;

  [[nodiscard]] ResizedAxis whole() const {
    return whole_input == 0 ? *this : ResizedAxis{whole_input, whole_output, scale, crop_start, crop_end};
  }
  // Whether it is copied, whatever the coordinates say.
  [[nodiscard]] bool stays() const { return whole().input == whole().output && scale == 1; }
};

// Some outputs of an axis that is not cropped, over just the inputs that they may read.
ResizedAxis resized_part(const ResizeMethod& method, const ResizedAxis& axis, int64_t first_output, int64_t outputs);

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
