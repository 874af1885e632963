#include "kernels/tensor/resize.h"

#include <cmath>
#include <cstring>

#include "kernels/tensor/copy.h"
#include "kernels/tensor/weighted_sum.h"

namespace pith::kernels {
namespace {

// Each formula has ONNX Runtime's precision, because that decides which way ties are broken.
float source_position(Coordinates coordinates, const ResizedAxis& axis, int64_t index) {
  const auto x = static_cast<float>(index);
  const auto input = static_cast<float>(axis.input);
  const auto output = static_cast<float>(axis.output);
  const float half_pixel = (x + 0.5F) / axis.scale - 0.5F;
  switch (coordinates) {
    case Coordinates::kHalfPixel: return half_pixel;
    case Coordinates::kHalfPixelSymmetric:
      return static_cast<float>(input / 2 * (1 - output / (axis.scale * input)) + (x + 0.5) / axis.scale - 0.5);
    case Coordinates::kPytorchHalfPixel: return axis.output > 1 ? half_pixel : 0;
    case Coordinates::kAlignCorners: return axis.output > 1 ? x * (input - 1) / (output - 1) : 0;
    case Coordinates::kAsymmetric: return x / axis.scale;
    case Coordinates::kTfHalfPixelForNearest: return (x + 0.5F) / axis.scale;
    case Coordinates::kCropAndResize: break;
  }
  if (axis.output == 1) return (axis.crop_start + axis.crop_end) / 2 * (input - 1);
  return axis.crop_start * (input - 1) + x * (axis.crop_end - axis.crop_start) * (input - 1) / (output - 1);
}

float nearest(Rounding rounding, float position) {
  // In elements. The rounding of the scale moves a tie a little, and ONNX Runtime takes anything this near for one.
  constexpr float kTie = 1e-6F;
  const float below = std::floor(position);
  const float past_half = position - below - 0.5F;
  switch (rounding) {
    case Rounding::kHalfDown: return past_half > kTie ? below + 1 : below;
    case Rounding::kHalfUp: return past_half >= -kTie ? below + 1 : below;
    case Rounding::kDown: return below;
    case Rounding::kUp: break;
  }
  return std::ceil(position);
}

float filter(const ResizeMethod& method, float distance) {
  const float d = std::fabs(distance);
  if (method.interpolation == Interpolation::kLinear) return d < 1 ? 1 - d : 0;
  const float a = method.cubic_a;
  if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

float filter_scale(const ResizeMethod& method, const ResizedAxis& axis) {
  return method.antialias ? std::clamp(axis.scale, 0.5F / static_cast<float>(axis.input + 1), 1.0F) : 1.0F;
}

// How many elements the filter reaches to each side.
int64_t reach(const ResizeMethod& method, const ResizedAxis& axis) {
  const float radius = method.interpolation == Interpolation::kCubic ? 2 : 1;
  return static_cast<int64_t>(std::ceil(radius / filter_scale(method, axis)));
}

Taps find_taps(const ResizeMethod& method, const ResizedAxis& axis, int64_t index, float* weights) {
  const float position = source_position(method.coordinates, axis, index);
  const auto last = static_cast<float>(axis.input - 1);
  if (method.coordinates == Coordinates::kCropAndResize && !(position >= 0 && position <= last)) return {0, 0};
  const auto inside = [&](int64_t i) { return std::clamp<int64_t>(i, 0, axis.input - 1); };
  if (method.interpolation == Interpolation::kNearest) {
    return {inside(static_cast<int64_t>(nearest(method.rounding, position))), 1};
  }

  const int64_t width = 2 * reach(method, axis);
  const int64_t start = static_cast<int64_t>(std::floor(position)) - width / 2 + 1;
  const Taps taps = {inside(start), inside(start + width - 1) - inside(start) + 1};
  std::fill_n(weights, taps.count, 0.0F);
  float total = 0;
  for (int64_t i = start; i < start + width; ++i) {
    if (method.exclude_outside && i != inside(i)) continue;
    const float weight = filter(method, (static_cast<float>(i) - position) * filter_scale(method, axis));
    weights[inside(i) - taps.first] += weight;
    total += weight;
  }
  if (method.antialias || method.exclude_outside) {
    for (int64_t i = 0; i < taps.count; ++i) weights[i] /= total;
  }
  return taps;
}

}  // namespace

int64_t resize_scratch_bytes(const ResizeMethod& method, const ResizedAxis& axis) {
  return padded_bytes<Taps>(axis.output) + padded_bytes<float>(axis.output * 2 * reach(method, axis));
}

AxisTaps find_axis_taps(const ResizeMethod& method, const ResizedAxis& axis, std::byte*& scratch) {
  const int64_t width = 2 * reach(method, axis);
  Taps* taps = take<Taps>(scratch, axis.output);
  auto* weights = take<float>(scratch, axis.output * width);
  for (int64_t i = 0; i < axis.output; ++i) taps[i] = find_taps(method, axis, i, weights + i * width);
  return {taps, weights, width};
}

void resize_axis(const Machine& machine, const ResizeMethod& method, const ResizedAxis& axis, int64_t outer,
                 int64_t inner, int64_t element_bytes, const void* input, void* output, std::byte* scratch) {
  const AxisTaps found = find_axis_taps(method, axis, scratch);
  const Taps* taps = found.taps;
  const int64_t row_bytes = inner * element_bytes;
  machine.threads->for_ranges(outer * axis.output, inner, [&](int, int64_t begin, int64_t end) {
    const std::byte* slice = static_cast<const std::byte*>(input) + begin / axis.output * axis.input * row_bytes;
    for (int64_t row = begin, i = begin % axis.output; row < end; ++row) {
      const std::byte* from = slice + taps[i].first * row_bytes;
      std::byte* to = static_cast<std::byte*>(output) + row * row_bytes;
      if (taps[i].count == 0) {
        fill(&method.extrapolation, sizeof(float), inner, to);
      } else if (method.interpolation == Interpolation::kNearest) {
        std::memcpy(to, from, static_cast<size_t>(row_bytes));
      } else {
        weighted_sum(machine.cpu, taps[i].count, inner, found.weights + i * found.width,
                     reinterpret_cast<const float*>(from), reinterpret_cast<float*>(to));
      }
      if (++i == axis.output) {
        i = 0;
        slice += axis.input * row_bytes;
      }
    }
  });
}

}  // namespace pith::kernels
