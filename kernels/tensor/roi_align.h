#pragma once

#include <cstdint>

#include "kernels/base/threads.h"

namespace pith::kernels {

// As ONNX's RoiAlign, on one channels-last image. Pairs are height, then width.
struct RoiAlign {
  int64_t image[2];
  int64_t bins[2];
  int64_t channels;
  int64_t samples;  // Along each side of a bin. Zero means about one for each pixel.
  float scale;
  bool half_pixel;
  bool takes_maximum;
};

// The box is x1, y1, x2, y2. Returns false if it is not finite, or absurdly large.
[[nodiscard]] bool align_region(const Machine& machine, const RoiAlign& how, const float* image, const float* box,
                                float* output);

}  // namespace pith::kernels
