#include "kernels/dense/pool.h"

#include "kernels/base/scalar.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/pool.cc"
#include <hwy/foreach_target.h>

#include "kernels/base/simd-inl.h"

#ifndef PITH_KERNELS_POOL_ONCE_
#define PITH_KERNELS_POOL_ONCE_
namespace pith::kernels {
namespace {

int64_t divisor_along(const Pooling& pooling, size_t i, int64_t output) {
  const WindowAxis& axis = pooling.window.axes[i];
  if (pooling.kind == PoolKind::kSum) return 1;
  const auto taps = pooling.kind == PoolKind::kAverage
                        ? axis.taps_inside(output)
                        : axis.taps_within(output, -axis.pad, axis.input + pooling.pad_after[i]);
  return taps.end - taps.begin;
}

// Some input rows of one output line. A window with more takes several rounds, which meet in the output.
struct PoolRows {
  static constexpr int kMost = 16;
  const float* starts[kMost];
  int count = 0;
  bool is_first = true;
  int64_t divisor = 0;  // For the other two axes. Zero but in the last round of an average.
};

}  // namespace
}  // namespace pith::kernels
#endif

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

// The taps of one output pixel in those rows, `step` floats apart from `offset` on.
struct PoolTaps {
  int64_t offset;
  int64_t count;
  int64_t step;
  float divisor;
};

template <bool kMax, int kVectors>
HWY_INLINE void pool_vectors(const PoolRows& rows, const PoolTaps& taps, int64_t channel, int64_t channels,
                             float* output) {
  Vec results[kVectors];
  for (int i = 0; i < kVectors; ++i)
    results[i] = rows.is_first ? splat(kMax ? lowest<float>() : 0) : load(output + channel + i * kLanes);
  HWY_UNROLL(1)
  for (int row = 0; row < rows.count; ++row) {
    HWY_UNROLL(1)
    for (int64_t tap = 0; tap < taps.count; ++tap) {
      const float* from = rows.starts[row] + (taps.offset + tap * taps.step + channel);
      for (int i = 0; i < kVectors; ++i)
        results[i] = kMax ? larger(results[i], load(from + i * kLanes)) : results[i] + load(from + i * kLanes);
    }
  }
  for (int i = 0; i < kVectors; ++i) {
    store_up_to(kMax ? results[i] : results[i] / splat(taps.divisor), output + channel + i * kLanes,
                kVectors > 1 ? kLanes : channels - channel);
  }
}

template <bool kMax>
HWY_NOINLINE void pool_rows(const Pooling& pooling, const PoolRows& rows, float* output) {
  const WindowAxis across = pooling.window.axes[2];
  const int64_t channels = pooling.channels;
  // With a stride of 1, the pixels whose taps are all inside are like the channels of one pixel.
  const int64_t end_of_inside =
      across.stride == 1 ? std::min(across.output, across.input - across.position(0, across.kernel - 1)) : 0;
  for (int64_t x = 0, pixels = 1; x < across.output; x += pixels, output += pixels * channels) {
    const auto inside = across.taps_inside(x);
    pixels = inside.end - inside.begin == across.kernel ? std::max<int64_t>(1, end_of_inside - x) : 1;
    const int64_t floats = pixels * channels;
    const int64_t divisor =
        kMax || rows.divisor == 0 ? 1 : std::max<int64_t>(1, rows.divisor * divisor_along(pooling, 2, x));
    const PoolTaps taps = {across.position(x, inside.begin) * channels, inside.end - inside.begin,
                           across.dilation * channels, static_cast<float>(divisor)};
    int64_t c = 0;
    HWY_UNROLL(1)
    for (; c + 4 * kLanes <= floats; c += 4 * kLanes) pool_vectors<kMax, 4>(rows, taps, c, floats, output);
    HWY_UNROLL(1)
    for (; c < floats; c += kLanes) pool_vectors<kMax, 1>(rows, taps, c, floats, output);
  }
}

void pool_some_rows(const Pooling& pooling, const PoolRows& rows, float* output) {
  (pooling.kind == PoolKind::kMax ? pool_rows<true> : pool_rows<false>)(pooling, rows, output);
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {
namespace {

void pool_line(const Cpu& cpu, const Pooling& pooling, int64_t number, const float* input, float* output) {
  const Window& window = pooling.window;
  const Window::Line line = window.line(number);
  const auto planes = window.axes[0].taps_inside(line.z);
  const auto lines = window.axes[1].taps_inside(line.y);
  PoolRows rows;
  for (int64_t z = planes.begin; z < planes.end; ++z) {
    for (int64_t y = lines.begin; y < lines.end; ++y) {
      if (rows.count == PoolRows::kMost) {
        PITH_SIMD(cpu, pool_some_rows)(pooling, rows, output);
        rows.count = 0;
        rows.is_first = false;
      }
      rows.starts[rows.count++] = input + window.input_row(line, z, y) * pooling.channels;
    }
  }
  rows.divisor = divisor_along(pooling, 0, line.z) * divisor_along(pooling, 1, line.y);
  PITH_SIMD(cpu, pool_some_rows)(pooling, rows, output);
}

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
      pool_line(machine.cpu, pooling, line, input, output + line * line_floats);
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
