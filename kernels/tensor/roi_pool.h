#pragma once

#include <cstdint>

#include "kernels/base/threads.h"

namespace pith::kernels {

// As ONNX's MaxRoiPool, on one channels-last image. Pairs are height, then width.
struct RoiPool {
  int64_t image[2];
  int64_t bins[2];
  int64_t channels;
  float scale;
};

// The box is x1, y1, x2, y2. A bin outside the image gives zeros. Returns false if the box is not finite, or absurdly
// far.
[[nodiscard]] bool pool_region(const Machine& machine, const RoiPool& how, const float* image, const float* box,
                               float* output);

}  // namespace pith::kernels
