// The loops of a layer with very few rows, whose time is that of reading its weights from memory.
//
// A core fetches ahead only so far along one run of addresses, so one run cannot keep the memory busy: Zen 3 reads
// 12 GB/s from one and 22 from four. The panels are therefore cut into four runs, and a kernel takes a panel from each
// at once. Where the weights are in the cache, that still gives a single row enough sums that its multiply-adds do not
// wait for each other.
#pragma once

#include "kernels/dense/panels.h"
#include "kernels/layer/method.h"

namespace pith::kernels {

inline constexpr int kStreams = 4;

// Evenly spaced panels, and where their results for one row go.
struct PanelStreams {
  const std::byte* panel;
  int64_t panel_stride;  // In bytes.
  int64_t count;         // At most kStreams.
  float* output;
  int64_t output_stride;  // In floats.
  int64_t outputs;        // From `output` on. Any beyond the panels do not count.
};

// The outputs in each stream's run of panels.
inline int64_t stream_run(int64_t outputs, int64_t width) { return round_up(divide_up(outputs, kStreams), width); }

// Calls multiply(row, streams) until every output of every row is done, and applies the epilogue. A panel has `width`
// outputs, and `output_bytes` for each.
template <typename Multiply>
void stream_panels(const Convolution& job, int64_t width, int64_t output_bytes, const Multiply& multiply) {
  constexpr int64_t kLargestTask = 1 << 21;  // Bytes. Longer runs are hardly quicker, and a stop would come late.
  const int64_t rows = job.window.output_pixels();
  const int64_t outputs = job.shape.outputs;
  const int64_t threads = job.machine.threads->count();
  const int64_t tasks = round_up(divide_up(outputs * output_bytes, kLargestTask), threads);
  const int64_t share = round_up(divide_up(outputs, tasks), kStreams * width);
  job.machine.for_tasks(divide_up(outputs, share), [&](int, int64_t task) {
    const int64_t begin = task * share;
    const int64_t end = std::min(begin + share, outputs);
    const int64_t run = stream_run(end - begin, width);
    for (int64_t first = begin; first < begin + run; first += width) {
      PanelStreams streams = {reinterpret_cast<const std::byte*>(job.packed) + first * output_bytes,
                              run * output_bytes,
                              divide_up(end - first, run),
                              nullptr,
                              run,
                              end - first};
      for (int64_t row = 0; row < rows; ++row) {
        streams.output = job.output + row * outputs + first;
        multiply(row, streams);
      }
    }
    job.epilogue.apply(job.machine.cpu, {rows, end - begin, outputs}, job.output, begin);
  });
}

// Whether one row is quicker so than in the microkernel, even if its weights are in the cache.
inline bool streams_near_panels(int64_t outputs, int64_t width) { return PITH_X86 && outputs > 2 * width; }

// Runs a pointwise layer of one group so, on XNNPACK's float32 panels of `width` outputs.
void stream_float_panels(const Convolution& job, int64_t width);

// The same for one row, on this thread and without an epilogue.
void stream_float_row(const Cpu& cpu, const Panels& panels, const float* packed, const float* input, float* output);

}  // namespace pith::kernels
