// Turns 8-bit pixels into a network's input.
#pragma once

#include <cstdint>

#include "kernels/base/element.h"

namespace pith::kernels {

struct Pixels {
  const uint8_t* top_row;
  int64_t width;
  int64_t height;
  int64_t row_bytes;  // Negative if rows are stored bottom first.
  int pixel_bytes;
};

// Output elements [begin, end) show the picture; element i is centred at picture position origin + (i + 0.5) * step.
struct PictureAxis {
  int64_t size;
  int64_t stride;  // In elements.
  int64_t begin;
  int64_t end;
  double origin;
  double step;
};

// A channel's value is bias + the sum of weights times a pixel's bytes; where the picture does not reach, it is margin.
struct PictureChannel {
  float weights[4];
  float bias;
  float margin;
};

struct PictureTarget {
  PictureAxis x;
  PictureAxis y;
  int channel_count;
  int64_t channel_stride;
  PictureChannel channels[3];
  Element element;  // float32, float16 or uint8.
};

// Resamples with a triangle filter that widens when shrinking, as Pillow's bilinear does. It uses no memory but the
// stack, and reads no byte outside the pixels.
void draw_picture(const Pixels& pixels, const PictureTarget& target, void* output);

}  // namespace pith::kernels
