#include "kernels/integer/planes.h"

#include "kernels/tensor/transpose.h"

namespace pith::kernels {
namespace {

constexpr int64_t kTileFloats = 4096;  // Half of a first-level cache.
constexpr int64_t kLeastPixels = 32;

// Some channels of some pixels, which pass through `floats` channels-last.
struct Tile {
  int64_t pixels;
  int64_t channels;
  int64_t planar_start;
  int64_t quantized_start;
  float* floats;

  // Calls visit(count, floats, start) for each run that is unbroken among the quantized values.
  template <typename Visit>
  void for_runs(const Planes& planes, const Visit& visit) const {
    const int64_t run = channels == planes.channels ? pixels : 1;
    for (int64_t pixel = 0; pixel < pixels; pixel += run)
      visit(run * channels, floats + pixel * channels, quantized_start + pixel * planes.channels);
  }
};

template <typename Visit>
void for_tiles(const Machine& machine, const Planes& planes, const Visit& visit) {
  const int64_t width = std::min(planes.channels, kTileFloats / kLeastPixels);
  const int64_t height = kTileFloats / width / kLeastPixels * kLeastPixels;
  const int64_t strips = divide_up(planes.pixels, height);
  machine.threads->for_ranges(planes.images * strips, height * planes.channels, [&](int, int64_t begin, int64_t end) {
    alignas(kAlignment) float floats[kTileFloats + kSlack / sizeof(float)];
    for (int64_t item = begin; item < end; ++item) {
      const int64_t image = item / strips;
      const int64_t top = item % strips * height;
      for (int64_t left = 0; left < planes.channels; left += width) {
        visit(Tile{std::min(height, planes.pixels - top), std::min(width, planes.channels - left),
                   (image * planes.channels + left) * planes.pixels + top,
                   (image * planes.pixels + top) * planes.channels + left, floats});
      }
    }
  });
}

}  // namespace

void quantize_planes(const Machine& machine, const Quantization& to, const Planes& planes, const float* input,
                     uint8_t* output) {
  for_tiles(machine, planes, [&](const Tile& tile) {
    transpose(machine.cpu, tile.channels, tile.pixels, input + tile.planar_start, planes.pixels, tile.floats,
              tile.channels);
    tile.for_runs(planes, [&](int64_t count, const float* floats, int64_t start) {
      quantize(machine.cpu, to, count, floats, output + start);
    });
  });
}

void dequantize_to_planes(const Machine& machine, const Quantization& from, const Planes& planes, const uint8_t* input,
                          float* output) {
  for_tiles(machine, planes, [&](const Tile& tile) {
    tile.for_runs(planes, [&](int64_t count, float* floats, int64_t start) {
      dequantize(machine.cpu, from, count, input + start, floats);
    });
    transpose(machine.cpu, tile.pixels, tile.channels, tile.floats, tile.channels, output + tile.planar_start,
              planes.pixels);
  });
}

}  // namespace pith::kernels
