#include "kernels/tensor/roi_align.h"

#include <algorithm>
#include <cmath>

namespace pith::kernels {
namespace {

// The two pixels around a position along one axis. Far outside the image, both have no weight.
struct Between {
  Between(float position, int64_t size) {
    if (!(position >= -1 && position <= static_cast<float>(size))) return;
    position = std::clamp(position, 0.0F, static_cast<float>(size - 1));
    pixel[0] = std::min(static_cast<int64_t>(position), size - 1);
    pixel[1] = std::min(pixel[0] + 1, size - 1);
    weight[1] = position - static_cast<float>(pixel[0]);
    weight[0] = 1 - weight[1];
  }

  int64_t pixel[2] = {};
  float weight[2] = {};
};

// ONNX's maximum is over the weighted corners, not over the interpolated samples.
void add_sample(const RoiAlign& how, const float* image, const Between& y, const Between& x, float* sums) {
  for (int corner = 0; corner < 4; ++corner) {
    const float weight = y.weight[corner / 2] * x.weight[corner % 2];
    const float* pixel = image + (y.pixel[corner / 2] * how.image[1] + x.pixel[corner % 2]) * how.channels;
    if (how.takes_maximum) {
      for (int64_t c = 0; c < how.channels; ++c) sums[c] = std::max(weight * pixel[c], sums[c]);
    } else {
      for (int64_t c = 0; c < how.channels; ++c) sums[c] += weight * pixel[c];
    }
  }
}

}  // namespace

bool align_region(const Machine& machine, const RoiAlign& how, const float* image, const float* box, float* output) {
  constexpr float kLongestSide = 1 << 15;
  float start[2];
  float bin[2];
  int64_t samples[2];
  for (int axis = 0; axis < 2; ++axis) {
    const float shift = how.half_pixel ? 0.5F : 0;
    start[axis] = box[1 - axis] * how.scale - shift;
    float side = box[3 - axis] * how.scale - shift - start[axis];
    if (!(std::fabs(side) <= kLongestSide)) return false;
    if (!how.half_pixel) side = std::max(side, 1.0F);
    bin[axis] = side / static_cast<float>(how.bins[axis]);
    samples[axis] = how.samples > 0 ? how.samples : std::max<int64_t>(0, static_cast<int64_t>(std::ceil(bin[axis])));
  }
  const auto between = [&](int axis, int64_t number, int64_t sample) {
    return Between(start[axis] + static_cast<float>(number) * bin[axis] +
                       (static_cast<float>(sample) + 0.5F) * bin[axis] / static_cast<float>(samples[axis]),
                   how.image[axis]);
  };
  const int64_t count = samples[0] * samples[1];
  for (int64_t cell = 0; cell < how.bins[0] * how.bins[1]; ++cell, output += how.channels) {
    std::fill_n(output, how.channels, how.takes_maximum && count > 0 ? -HUGE_VALF : 0);
    for (int64_t i = 0; i < count && (i % 256 != 0 || !machine.is_stopped()); ++i)
      add_sample(how, image, between(0, cell / how.bins[1], i / samples[1]),
                 between(1, cell % how.bins[1], i % samples[1]), output);
    for (int64_t c = 0; c < how.channels && count > 0 && !how.takes_maximum; ++c)
      output[c] /= static_cast<float>(count);
  }
  return true;
}

}  // namespace pith::kernels
