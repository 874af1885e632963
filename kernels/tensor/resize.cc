#include "kernels/tensor/resize.h"

#include <cmath>
#include <cstring>

#include "kernels/tensor/transpose.h"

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

// Of a position, which is far from the limits of an integer.
int64_t rounded_down(float x) {
  const auto whole = static_cast<int64_t>(x);
  return whole - (static_cast<float>(whole) > x ? 1 : 0);
}

int64_t nearest(Rounding rounding, float position) {
  // In elements. The rounding of the scale moves a tie a little, and ONNX Runtime takes anything this near for one.
  constexpr float kTie = 1e-6F;
  const int64_t below = rounded_down(position);
  const float past_half = position - static_cast<float>(below) - 0.5F;
  switch (rounding) {
    case Rounding::kHalfDown: return past_half > kTie ? below + 1 : below;
    case Rounding::kHalfUp: return past_half >= -kTie ? below + 1 : below;
    case Rounding::kDown: return below;
    case Rounding::kUp: break;
  }
  return -rounded_down(-position);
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
  return -rounded_down(-radius / filter_scale(method, axis.whole()));
}

// No taps mean the extrapolation value.
Taps find_taps(const ResizeMethod& method, const ResizedAxis& axis, int64_t index, int64_t width, float* weights) {
  const float position = source_position(method.coordinates, axis, index);
  const auto last = static_cast<float>(axis.input - 1);
  if (method.coordinates == Coordinates::kCropAndResize && !(position >= 0 && position <= last)) return {0, 0};
  const auto inside = [&](int64_t i) { return std::clamp<int64_t>(i, 0, axis.input - 1); };
  if (method.interpolation == Interpolation::kNearest) {
    *weights = 1;
    return {inside(nearest(method.rounding, position)), 1};
  }

  const float scale = filter_scale(method, axis);
  const int64_t start = rounded_down(position) - width / 2 + 1;
  const Taps taps = {inside(start), inside(start + width - 1) - inside(start) + 1};
  std::fill_n(weights, taps.count, 0.0F);
  float total = 0;
  for (int64_t i = start; i < start + width; ++i) {
    if (method.exclude_outside && i != inside(i)) continue;
    const float weight = filter(method, (static_cast<float>(i) - position) * scale);
    weights[inside(i) - taps.first] += weight;
    total += weight;
  }
  if (method.antialias || method.exclude_outside) {
    for (int64_t i = 0; i < taps.count; ++i) weights[i] /= total;
  }
  return taps;
}

bool only_copies(const ResizeMethod& method) {
  return method.interpolation == Interpolation::kNearest && method.coordinates != Coordinates::kCropAndResize;
}

// Rows too short for vectors are made longer, by transposing this many slices so that they lie side by side.
int64_t slices_at_once(const ResizeMethod& method, int64_t outer, int64_t inner) {
  return only_copies(method) || inner >= 8 ? 1 : std::min<int64_t>(outer, 32);
}

void copy_nearest(const Taps* taps, int64_t begin, int64_t end, int64_t row_bytes, const std::byte* from,
                  std::byte* to) {
  const auto copy = [&](auto bytes) {
    for (int64_t i = begin; i < end; ++i)
      std::memcpy(to + i * bytes, from + taps[i].first * bytes, static_cast<size_t>(bytes));
  };
  switch (row_bytes) {
    case 1: return copy(std::integral_constant<int64_t, 1>());
    case 3: return copy(std::integral_constant<int64_t, 3>());
    case 4: return copy(std::integral_constant<int64_t, 4>());
    default: copy(row_bytes);
  }
}

}  // namespace

ResizedAxis resized_part(const ResizeMethod& method, const ResizedAxis& axis, int64_t first_output, int64_t outputs) {
  if (axis.stays()) return {outputs, outputs, 1, 0, 1, axis.input, axis.output, first_output, first_output};
  const auto input_near = [&](int64_t output, int64_t distance) {
    const int64_t below = rounded_down(source_position(method.coordinates, axis, output));
    return std::clamp<int64_t>(below + distance, 0, axis.input - 1);
  };
  const int64_t first = input_near(first_output, 1 - reach(method, axis));
  const int64_t last = input_near(first_output + outputs - 1, reach(method, axis));
  return {last + 1 - first, outputs, axis.scale, 0, 1, axis.input, axis.output, first, first_output};
}

int64_t resize_scratch_bytes(const ResizeMethod& method, const ResizedAxis& axis, int64_t outer, int64_t inner,
                             int threads) {
  const int64_t slices = slices_at_once(method, outer, inner);
  return padded_bytes<Taps>(axis.output) + padded_bytes<float>(axis.output * 2 * reach(method, axis)) +
         (slices > 1 ? threads * padded_bytes<float>((axis.input + axis.output) * inner * slices) : 0);
}

AxisTaps find_axis_taps(const ResizeMethod& method, const ResizedAxis& axis, std::byte*& scratch) {
  const int64_t width = 2 * reach(method, axis);
  Taps* taps = take<Taps>(scratch, axis.output);
  auto* weights = take<float>(scratch, axis.output * width);
  const ResizedAxis whole = axis.whole();
  for (int64_t i = 0; i < axis.output; ++i) {
    taps[i] = find_taps(method, whole, axis.first_output + i, width, weights + i * width);
    taps[i].first -= axis.first_input;
  }
  return {taps, weights, width};
}

void resize_axis(const Machine& machine, const ResizeMethod& method, const ResizedAxis& axis, int64_t outer,
                 int64_t inner, int64_t element_bytes, const void* input, void* output, std::byte* scratch) {
  const AxisTaps found = find_axis_taps(method, axis, scratch);
  const int64_t inputs = axis.input * inner;
  const int64_t outputs = axis.output * inner;

  if (const int64_t slices = slices_at_once(method, outer, inner); slices > 1) {
    machine.threads->for_ranges(
        divide_up(outer, slices), slices * outputs, [&](int thread, int64_t begin, int64_t end) {
          auto* before = reinterpret_cast<float*>(scratch + thread * padded_bytes<float>((inputs + outputs) * slices));
          float* after = before + inputs * slices;
          for (int64_t first = begin * slices; first < end * slices; first += slices) {
            const int64_t count = std::min(slices, outer - first);
            transpose(machine.cpu, count, inputs, static_cast<const float*>(input) + first * inputs, inputs, before,
                      count);
            weighted_sums(machine.cpu, found, method.extrapolation, 0, axis.output, inner * count, before, after);
            transpose(machine.cpu, outputs, count, after, count, static_cast<float*>(output) + first * outputs,
                      outputs);
          }
        });
    return;
  }
  machine.threads->for_ranges(outer * axis.output, inner, [&](int, int64_t begin, int64_t end) {
    for (int64_t slice = begin / axis.output; slice * axis.output < end; ++slice) {
      const int64_t first = std::max<int64_t>(begin - slice * axis.output, 0);
      const int64_t last = std::min(end - slice * axis.output, axis.output);
      const std::byte* from = static_cast<const std::byte*>(input) + slice * inputs * element_bytes;
      std::byte* to = static_cast<std::byte*>(output) + slice * outputs * element_bytes;
      if (only_copies(method)) {
        copy_nearest(found.taps, first, last, inner * element_bytes, from, to);
      } else {
        weighted_sums(machine.cpu, found, method.extrapolation, first, last, inner,
                      reinterpret_cast<const float*>(from), reinterpret_cast<float*>(to));
      }
    }
  });
}

}  // namespace pith::kernels
