// Each output line blends its input lines into one line of floats, and then the pixels of that. Only those lines are
// ever floats.
#include "kernels/integer/resize.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer/resize.cc"
#include <hwy/foreach_target.h>

#include "kernels/integer/quantization-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

// Both write whole vectors.
void blend_lines(const Quantization& from, int64_t lines, const float* weights, int64_t count, const uint8_t* input,
                 float* output) {
  const QuantizedReader read(from);
  for (int64_t line = 0; line < lines; ++line, input += count) {
    const Vec weight = splat(weights[line] * from.scale);
    HWY_UNROLL(1)
    for (int64_t i = 0; i < count; i += kLanes)
      store(hn::MulAdd(read(input + i), weight, line == 0 ? splat(0) : load(output + i)), output + i);
  }
}

void blend_pixels(const AxisTaps& across, int64_t pixels, int64_t channels, const float* input, float* output) {
  for (int64_t x = 0; x < pixels; ++x, output += channels) {
    const float* first = input + across.taps[x].first * channels;
    const float* weights = across.weights + x * across.width;
    const int64_t taps = across.taps[x].count;
    if (taps == 2) {
      const Vec left = splat(weights[0]);
      const Vec right = splat(weights[1]);
      HWY_UNROLL(1)
      for (int64_t c = 0; c < channels; c += kLanes)
        store(hn::MulAdd(load(first + channels + c), right, load(first + c) * left), output + c);
      continue;
    }
    for (int64_t c = 0; c < channels; c += kLanes) {
      Vec sum = splat(0);
      HWY_UNROLL(1)
      for (int64_t tap = 0; tap < taps; ++tap)
        sum = hn::MulAdd(load(first + tap * channels + c), splat(weights[tap]), sum);
      store(sum, output + c);
    }
  }
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {

namespace {

constexpr int64_t kPieceFloats = 2048;  // Of an output line, so that they are quantized from the first-level cache.

ResizeMethod method_along(const IntegerResize& resize, const ResizedAxis& axis) {
  return axis.stays() ? ResizeMethod{Interpolation::kLinear, Coordinates::kAsymmetric} : resize.method;
}

int64_t piece_pixels(const IntegerResize& resize) { return divide_up(kPieceFloats, resize.channels); }

int64_t thread_bytes(const IntegerResize& resize) {
  return padded_bytes<float>(resize.across.input * resize.channels) +
         padded_bytes<float>(piece_pixels(resize) * resize.channels);
}

}  // namespace

int64_t integer_resize_scratch_bytes(const Machine& machine, const IntegerResize& resize) {
  return resize_scratch_bytes(method_along(resize, resize.down), resize.down) +
         resize_scratch_bytes(method_along(resize, resize.across), resize.across) +
         machine.threads->count() * thread_bytes(resize);
}

void resize_quantized(const Machine& machine, const IntegerResize& resize, const uint8_t* input, uint8_t* output,
                      std::byte* scratch) {
  const Cpu& cpu = machine.cpu;
  const AxisTaps down = find_axis_taps(method_along(resize, resize.down), resize.down, scratch);
  const AxisTaps across = find_axis_taps(method_along(resize, resize.across), resize.across, scratch);
  const int64_t input_line = resize.across.input * resize.channels;
  const int64_t output_line = resize.across.output * resize.channels;
  const int64_t most_pixels = piece_pixels(resize);
  const auto work = [&](int thread, int64_t begin, int64_t end) {
    std::byte* own = scratch + thread * thread_bytes(resize);
    auto* blended = take<float>(own, input_line);
    auto* results = take<float>(own, most_pixels * resize.channels);
    for (int64_t line = begin; line < end && !machine.is_stopped(); ++line) {
      const int64_t y = line % resize.down.output;
      const int64_t top = line / resize.down.output * resize.down.input + down.taps[y].first;
      PITH_SIMD(cpu, blend_lines)
      (resize.from, down.taps[y].count, down.weights + y * down.width, input_line, input + top * input_line, blended);
      for (int64_t x = 0; x < resize.across.output; x += most_pixels) {
        const int64_t pixels = std::min(most_pixels, resize.across.output - x);
        const AxisTaps part = {across.taps + x, across.weights + x * across.width, across.width};
        PITH_SIMD(cpu, blend_pixels)(part, pixels, resize.channels, blended, results);
        quantize_quickly(cpu, resize.to, pixels * resize.channels, results,
                         output + line * output_line + x * resize.channels);
      }
    }
  };
  machine.threads->for_ranges(resize.images * resize.down.output, output_line, work);
}

}  // namespace pith::kernels
#endif
