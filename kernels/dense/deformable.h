// Deformable convolution: each tap is sampled at an offset of its own.
#pragma once

#include "kernels/base/threads.h"
#include "kernels/base/window.h"

namespace pith::kernels {

// All tensors are channels-last, and none is empty but the image.
struct Deformable {
  Window window;
  int spatial_axes;
  int64_t inputs;  // Channels, of all groups.
  int64_t outputs;
  int64_t groups;
  int64_t offset_groups;
};

struct DeformableTensors {
  const float* image;
  const float* weights;  // [outputs, taps, inputs of a group]
  const float* bias;     // May be null.
  const float* offsets;  // [output pixels, offset groups, taps, spatial axes]
  const float* mask;     // [output pixels, offset groups, taps]. May be null.
  float* output;
};

int64_t deformable_scratch_bytes(const Machine& machine, const Deformable& layer);
void convolve_deformably(const Machine& machine, const Deformable& layer, const DeformableTensors& tensors,
                         std::byte* scratch);

}  // namespace pith::kernels
