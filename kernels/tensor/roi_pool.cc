#include "kernels/tensor/roi_pool.h"

#include <algorithm>
#include <cmath>

namespace pith::kernels {

bool pool_region(const Machine& machine, const RoiPool& how, const float* image, const float* box, float* output) {
  constexpr float kFarthest = 1 << 30;  // In pixels, so that every edge is an int64 with room to spare.
  int64_t start[2];
  float bin[2];
  for (int axis = 0; axis < 2; ++axis) {
    const float first = std::round(box[1 - axis] * how.scale);
    const float last = std::round(box[3 - axis] * how.scale);
    if (!(std::fabs(first) <= kFarthest && std::fabs(last) <= kFarthest)) return false;
    start[axis] = static_cast<int64_t>(first);
    bin[axis] = std::max(last - first + 1, 1.0F) / static_cast<float>(how.bins[axis]);
  }
  const auto extent = [&](int axis, int64_t number) {
    const auto inside = [&](float edge) {
      return std::clamp<int64_t>(start[axis] + static_cast<int64_t>(edge), 0, how.image[axis]);
    };
    return std::pair(inside(std::floor(static_cast<float>(number) * bin[axis])),
                     inside(std::ceil(static_cast<float>(number + 1) * bin[axis])));
  };
  const int64_t channels = how.channels;
  for (int64_t row = 0; row < how.bins[0] && !machine.is_stopped(); ++row) {
    const auto [top, bottom] = extent(0, row);
    for (int64_t column = 0; column < how.bins[1]; ++column, output += channels) {
      const auto [left, right] = extent(1, column);
      std::fill_n(output, channels, top < bottom && left < right ? -HUGE_VALF : 0);
      for (int64_t y = top; y < bottom; ++y) {
        for (int64_t x = left; x < right; ++x) {
          const float* pixel = image + (y * how.image[1] + x) * channels;
          for (int64_t c = 0; c < channels; ++c) output[c] = std::max(output[c], pixel[c]);
        }
      }
    }
  }
  return true;
}

}  // namespace pith::kernels
