#include "kernels/dense/pool.h"

#include "kernels/base/scalar.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/pool.cc"
#include <hwy/foreach_target.h>

#include "kernels/base/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

int64_t divisor_along(const Pooling& pooling, size_t i, int64_t output) {
  const WindowAxis& axis = pooling.window.axes[i];
  if (pooling.kind == PoolKind::kSum) return 1;
  const auto taps = pooling.kind == PoolKind::kAverage
                        ? axis.taps_inside(output)
                        : axis.taps_within(output, -axis.pad, axis.input + pooling.pad_after[i]);
  return taps.end - taps.begin;
}

// Each row of taps is combined into the output line in turn, which keeps the inner loops short and regular.
template <typename Combine>
HWY_INLINE void combine_line(const Pooling& pooling, const Window::Line& line, float identity, const float* input,
                             float* output, Combine combine) {
  const Window& window = pooling.window;
  const WindowAxis across = window.axes[2];
  const int64_t channels = pooling.channels;
  const auto planes = window.axes[0].taps_inside(line.z);
  const auto lines = window.axes[1].taps_inside(line.y);
  std::fill_n(output, across.output * channels, identity);
  for (int64_t z = planes.begin; z < planes.end; ++z) {
    for (int64_t y = lines.begin; y < lines.end; ++y) {
      const float* row = input + window.input_row(line, z, y) * channels;
      for (int64_t x = 0; x < across.output; ++x) {
        const auto taps = across.taps_inside(x);
        for (int64_t c = 0; c < channels; c += kLanes) {
          Vec result = load(output + x * channels + c);
          HWY_UNROLL(1)
          for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
            result = combine(result, load(row + across.position(x, tap) * channels + c));
          }
          store_up_to(result, output + x * channels + c, channels - c);
        }
      }
    }
  }
}

void pool_line(const Pooling& pooling, int64_t number, const float* input, float* output) {
  const Window::Line line = pooling.window.line(number);
  if (pooling.kind == PoolKind::kMax) {
    combine_line(pooling, line, lowest<float>(), input, output, [](Vec a, Vec b) HWY_ATTR { return larger(a, b); });
    return;
  }
  combine_line(pooling, line, 0, input, output, [](Vec a, Vec b) HWY_ATTR { return a + b; });
  const int64_t rows = divisor_along(pooling, 0, line.z) * divisor_along(pooling, 1, line.y);
  for (int64_t x = 0; x < pooling.window.axes[2].output; ++x, output += pooling.channels) {
    const Vec divisor = splat(static_cast<float>(std::max<int64_t>(1, rows * divisor_along(pooling, 2, x))));
    for (int64_t c = 0; c < pooling.channels; c += kLanes) {
      store_up_to(load(output + c) / divisor, output + c, pooling.channels - c);
    }
  }
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {
namespace {

// The spatial part of the index of the first tap that holds `maximum`, or -1 if the window is all padding.
int64_t locate(const Pooling& pooling, const Window::Line& line, int64_t x, bool column_major, const float* channel,
               float maximum) {
  const auto& [depth, height, width] = pooling.window.axes;
  const auto planes = depth.taps_inside(line.z);
  const auto lines = height.taps_inside(line.y);
  const auto taps = width.taps_inside(x);
  for (int64_t z = planes.begin; z < planes.end; ++z) {
    for (int64_t y = lines.begin; y < lines.end; ++y) {
      for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
        const int64_t at[] = {depth.position(line.z, z), height.position(line.y, y), width.position(x, tap)};
        const float value = channel[(pooling.window.input_row(line, z, y) + at[2]) * pooling.channels];
        if (value != maximum && !is_nan(value)) continue;
        return column_major ? (at[2] * height.input + at[1]) * depth.input + at[0]
                            : (at[0] * height.input + at[1]) * width.input + at[2];
      }
    }
  }
  return -1;
}

}  // namespace

void pool(const Machine& machine, const Pooling& pooling, const float* input, float* output) {
  const int64_t line_floats = pooling.window.axes[2].output * pooling.channels;
  machine.threads->for_ranges(pooling.window.output_lines(), line_floats, [&](int, int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end && !machine.is_stopped(); ++line) {
      PITH_SIMD(machine.cpu, pool_line)(pooling, line, input, output + line * line_floats);
    }
  });
}

void locate_maxima(const Pooling& pooling, bool column_major, const float* input, const float* maxima,
                   int64_t* indices) {
  const auto& axes = pooling.window.axes;
  const int64_t plane = axes[0].input * axes[1].input * axes[2].input;
  for (int64_t pixel = 0; pixel < pooling.window.output_pixels(); ++pixel) {
    const Window::Line line = pooling.window.line(pixel / axes[2].output);
    for (int64_t c = 0; c < pooling.channels; ++c) {
      const int64_t within = locate(pooling, line, pixel % axes[2].output, column_major, input + c, *maxima++);
      *indices++ = within < 0 ? -1 : (line.image * pooling.channels + c) * plane + within;
    }
  }
}

}  // namespace pith::kernels
#endif
