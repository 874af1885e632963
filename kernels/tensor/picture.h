// Turns 8-bit pixels into a network's input.
#pragma once

#include <cstdint>

#include "kernels/base/element.h"
#include "kernels/base/threads.h"

namespace pith::kernels {

// In the last two, a pixel counts as having the three bytes Y, U and V.
enum class PixelPacking : uint8_t { kWhole, kNv12, kYuyv };

// Four results from four values. rows[i] is what value i adds to each.
struct ColourMatrix {
  float rows[4][4];
  float bias[4];
};

struct Pixels {
  const uint8_t* top_row;
  int64_t width;
  int64_t height;
  int64_t row_bytes;  // Negative if rows are stored bottom first.
  int pixel_bytes;
  PixelPacking packing;
  const uint8_t* chroma;  // NV12's second plane.
  ColourMatrix to_rgb;    // From Y, U and V. Its results are clamped to a byte's range.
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

struct PictureTarget {
  PictureAxis x;
  PictureAxis y;
  int channel_count;
  int64_t channel_stride;
  ColourMatrix mix;  // From a pixel's bytes, or from its red, green and blue, to the channels.
  float margins[3];  // Where the picture does not reach.
  Element element;   // float32, float16 or uint8.
  // If present, it takes the axes' place: a matrix, row by row, from an element's (x, y, 1) to a multiple of the
  // picture's. The multiple is above zero wherever the picture is shown.
  const double* warp;
};

// Resamples with a triangle filter that widens when shrinking, as Pillow's bilinear does. It uses no memory but the
// stack, and reads no byte outside the pixels. Returns false if the machine was stopped.
[[nodiscard]] bool draw_picture(const Machine& machine, const Pixels& pixels, const PictureTarget& target,
                                void* output);

}  // namespace pith::kernels
