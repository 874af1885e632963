// The samples of a few output pixels are gathered into rows [groups, taps, inputs of a group], and multiplied by the
// weights while they are in the cache. The samples of a whole map, many times its size, never exist at once.
#include "kernels/dense/deformable.h"

#include <cmath>

#include "kernels/dense/panels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/deformable.cc"
#include <hwy/foreach_target.h>

#include "kernels/base/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

// The pixels around a sample that lie inside the image.
struct Corners {
  int count;
  int64_t pixels[8];
  float weights[8];
};

// Splits each corner between the two places around `position` on the next axis.
HWY_INLINE void add_axis(Corners& corners, float position, int64_t size) {
  if (!(position > -1 && position < static_cast<float>(size))) {
    corners.count = 0;
    return;
  }
  const int64_t low = position < 0 ? -1 : std::min(static_cast<int64_t>(position), size - 1);
  const float rest = position - static_cast<float>(low);
  const int count = corners.count;
  const bool has_both = low >= 0 && low + 1 < size;
  for (int i = 0; i < count; ++i) {
    if (has_both) {
      corners.pixels[count + i] = corners.pixels[i] * size + low + 1;
      corners.weights[count + i] = corners.weights[i] * rest;
    }
    corners.pixels[i] = corners.pixels[i] * size + std::max<int64_t>(low, 0);
    corners.weights[i] *= low >= 0 ? 1 - rest : rest;
  }
  corners.count = size == 0 ? 0 : has_both ? 2 * count : count;
}

HWY_INLINE void blend(const Corners& corners, const float* image, int64_t pixel_floats, int64_t channels, float* to) {
  for (int64_t c = 0; c < channels; c += kLanes) {
    Vec sum = hn::Zero(kTag);
    for (int i = 0; i < corners.count; ++i)
      sum = hn::MulAdd(splat(corners.weights[i]), load(image + corners.pixels[i] * pixel_floats + c), sum);
    store_up_to(sum, to + c, channels - c);
  }
}

void sample_pixel(const Deformable& layer, const DeformableTensors& tensors, int64_t pixel, float* row) {
  const auto& axes = layer.window.axes;
  const Window::Line line = layer.window.line(pixel / axes[2].output);
  const int64_t place[] = {line.z, line.y, pixel % axes[2].output};
  const int64_t taps = layer.window.taps();
  const int64_t group_inputs = layer.inputs / layer.groups;
  const int64_t shared = layer.inputs / layer.offset_groups;  // Channels that move together.
  int64_t sample = pixel * layer.offset_groups * taps;
  for (int64_t first = 0; first < layer.inputs; first += shared) {
    const int64_t first_group = first / group_inputs;
    int64_t at[3] = {};
    for (int64_t tap = 0; tap < taps; ++tap, ++sample) {
      Corners corners;
      corners.count = 1;
      corners.pixels[0] = line.image;
      corners.weights[0] = tensors.mask != nullptr ? tensors.mask[sample] : 1;
      const float* offset = tensors.offsets + sample * layer.spatial_axes;
      for (int i = 3 - layer.spatial_axes; i < 3; ++i)
        add_axis(corners, static_cast<float>(axes[i].position(place[i], at[i])) + *offset++, axes[i].input);
      for (int64_t c = first, group = first_group; c < first + shared; ++group) {
        const int64_t end = std::min(first + shared, (group + 1) * group_inputs);
        blend(corners, tensors.image + c, layer.inputs, end - c, row + (group * (taps - 1) + tap) * group_inputs + c);
        c = end;
      }
      for (int i = 2; i >= 0 && ++at[i] == axes[i].kernel; --i) at[i] = 0;
    }
  }
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {
namespace {

// Pixels sampled at a time: a multiple of the rows of every GEMM tile (4, 6 and 7).
constexpr int64_t kPixelsAtOnce = 84;

Panels group_panels(const Cpu& cpu, const Deformable& layer) {
  return {cpu, layer.outputs / layer.groups, layer.window.taps() * (layer.inputs / layer.groups)};
}

int64_t rows_bytes(const Deformable& layer) {
  return padded_bytes<float>(kPixelsAtOnce * layer.window.taps() * layer.inputs);
}

}  // namespace

int64_t deformable_scratch_bytes(const Machine& machine, const Deformable& layer) {
  return layer.groups * padded_bytes<float>(group_panels(machine.cpu, layer).floats()) +
         machine.threads->count() * rows_bytes(layer);
}

void convolve_deformably(const Machine& machine, const Deformable& layer, const DeformableTensors& tensors,
                         std::byte* scratch) {
  const Panels panels = group_panels(machine.cpu, layer);
  const int64_t packed_bytes = padded_bytes<float>(panels.floats());
  const auto packed = [&](int64_t group) { return reinterpret_cast<float*>(scratch + group * packed_bytes); };
  for (int64_t group = 0; group < layer.groups; ++group) {
    const int64_t first = group * panels.outputs;
    panels.pack(machine.cpu, {tensors.weights + first * panels.depth, panels.depth, 1},
                tensors.bias != nullptr ? tensors.bias + first : nullptr, packed(group));
  }
  const int64_t pixels = layer.window.output_pixels();
  const int64_t row_floats = layer.groups * panels.depth;
  machine.for_tasks(divide_up(pixels, kPixelsAtOnce), [&](int thread, int64_t task) {
    auto* rows = reinterpret_cast<float*>(scratch + layer.groups * packed_bytes + thread * rows_bytes(layer));
    const int64_t first = task * kPixelsAtOnce;
    const int64_t count = std::min(kPixelsAtOnce, pixels - first);
    for (int64_t i = 0; i < count; ++i)
      PITH_SIMD(machine.cpu, sample_pixel)(layer, tensors, first + i, rows + i * row_floats);
    for (int64_t group = 0; group < layer.groups; ++group) {
      panels.multiply(machine.cpu, count, rows + group * panels.depth, row_floats, packed(group),
                      tensors.output + first * layer.outputs + group * panels.outputs, layer.outputs);
    }
  });
}

}  // namespace pith::kernels
#endif
