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
void multiply_plain_row(const PanelStreams& streams, int64_t width, int64_t depth, const float* input) {
  constexpr int64_t kTurnFloats = 128;  // What a stream reads before the next has its turn, and fetches meanwhile.
  const int64_t turn = kTurnFloats / width;
  float sums[kStreams][Microkernels::kMaxColumns];
  const auto panel = [&](int64_t i) {
    return reinterpret_cast<const float*>(streams.panel + i * streams.panel_stride);
  };
  for (int64_t i = 0; i < streams.count; ++i)
    std::memcpy(sums[i], panel(i), static_cast<size_t>(width) * sizeof(float));
  for (int64_t first = 0; first < depth; first += turn) {
    const int64_t end = std::min(depth, first + turn);
    for (int64_t i = 0; i < streams.count; ++i) {
      const float* weights = panel(i) + width;
      const auto ahead = reinterpret_cast<uintptr_t>(weights + end * width);
      for (uintptr_t line = 0; line < kTurnFloats * sizeof(float); line += 64) fetch_to_second_level(ahead + line);
      HWY_UNROLL(1)
      for (int64_t column = 0; column < width; column += 2 * kLanes) {
        const int64_t second = std::min(column + kLanes, width - kLanes);  // A lone vector is summed twice.
        Vec sum = load(sums[i] + column);
        Vec other = load(sums[i] + second);
        HWY_UNROLL(1)
        for (int64_t step = first; step < end; ++step) {
          sum = hn::MulAdd(splat(input[step]), load(weights + step * width + column), sum);
          other = hn::MulAdd(splat(input[step]), load(weights + step * width + second), other);
        }
        store(sum, sums[i] + column);
        store(other, sums[i] + second);
      }
    }
  }
  for (int64_t i = 0, first = 0; i < streams.count; ++i, first += streams.output_stride)
    std::memcpy(streams.output + first, sums[i],
                static_cast<size_t>(std::min(width, streams.outputs - first)) * sizeof(float));
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {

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
