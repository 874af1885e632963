#include "kernels/narrow/streams.h"

#include "kernels/xnnpack/microkernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/narrow/streams.cc"
#include <hwy/foreach_target.h>

#include "kernels/base/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

// It sums in the order of XNNPACK's microkernels, so that a row's results do not depend on how many rows there are.
// Each step reads all streams, and leaves the fetching to the hardware: prefetches cost Zen 3 a tenth from memory, and
// more from the L3 cache.
void multiply_plain_row(const PanelStreams& streams, int64_t width, int64_t depth, const float* input) {
  constexpr int kVectors = kRegisters / 8;  // Of each panel: all of the widest usual one.
  HWY_UNROLL(1)
  for (int64_t column = 0; column < width; column += kVectors * kLanes) {
    // The last panel and the last vector stand in for those that are missing.
    const float* weights[kStreams];
    int64_t columns[kVectors];
    for (int64_t i = 0; i < kStreams; ++i)
      weights[i] =
          reinterpret_cast<const float*>(streams.panel + std::min(i, streams.count - 1) * streams.panel_stride);
    for (int v = 0; v < kVectors; ++v) columns[v] = std::min(column + v * kLanes, width - kLanes);
    Vec sums[kStreams][kVectors];
    for (int i = 0; i < kStreams; ++i) {
      for (int v = 0; v < kVectors; ++v) sums[i][v] = load(weights[i] + columns[v]);
    }
    HWY_UNROLL(1)
    for (int64_t step = 0; step < depth; ++step) {
      const Vec x = splat(input[step]);
      for (int i = 0; i < kStreams; ++i) {
        weights[i] += width;
        for (int v = 0; v < kVectors; ++v) sums[i][v] = hn::MulAdd(x, load(weights[i] + columns[v]), sums[i][v]);
      }
    }
    float results[kStreams][kVectors * kLanes];
    for (int i = 0; i < kStreams; ++i) {
      for (int v = 0; v < kVectors; ++v) store(sums[i][v], results[i] + v * kLanes);
    }
    HWY_UNROLL(1)
    for (int64_t i = 0, first = column; i < streams.count; ++i, first += streams.output_stride) {
      const int64_t count = std::min({kVectors * kLanes, width - column, streams.outputs - first});
      HWY_UNROLL(1)
      for (int64_t at = 0; at < count; at += kLanes)
        store_up_to(load(results[i] + at), streams.output + first + at, count - at);
    }
  }
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {

void stream_float_row(const Cpu& cpu, const Panels& panels, const float* packed, const float* input, float* output) {
  const int64_t width = panels.kernels.columns();
  const int64_t run = stream_run(panels.outputs, width);
  for (int64_t first = 0; first < run; first += width) {
    const int64_t left = panels.outputs - first;
    PITH_SIMD(cpu, multiply_plain_row)(
        {reinterpret_cast<const std::byte*>(packed + panels.offset(first)), panels.offset(run) * int64_t{sizeof(float)},
         divide_up(left, run), output + first, run, left},
        width, panels.depth, input);
  }
}

void stream_float_panels(const Convolution& job, int64_t width) {
  const int64_t depth = job.shape.depth();
  stream_panels(job, width, (depth + 1) * int64_t{sizeof(float)}, [&](int64_t row, const PanelStreams& streams) {
    const float* input = job.input + row * depth;
    if (PITH_X86) return PITH_SIMD(job.machine.cpu, multiply_plain_row)(streams, width, depth, input);
    // On Arm the microkernel takes a quarter of the instructions, and rounds as the taller ones do.
    const Microkernels kernels(job.machine.cpu, width, depth);
    for (int64_t i = 0, first = 0; i < streams.count; ++i, first += streams.output_stride) {
      GemmTile tile = {{&input, 1, depth},
                       1,
                       std::min(width, streams.outputs - first),
                       reinterpret_cast<const float*>(streams.panel + i * streams.panel_stride),
                       streams.output + first,
                       0};
      Prefetch none;
      kernels.multiply(tile, 1, 0, none);
    }
  });
}

}  // namespace pith::kernels
#endif
