#include "kernels/dense/panels.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "kernels/dense/gemm.h"
#include "kernels/narrow/streams.h"
#include "kernels/tensor/transpose.h"

namespace pith::kernels {

int64_t Panels::slice_outputs(int64_t most_bytes) const {
  if (bytes() <= most_bytes) return round_up(outputs, kernels.columns());
  const int64_t panel_bytes = offset(kernels.columns()) * int64_t{sizeof(float)};
  const int64_t panels = divide_up(outputs, kernels.columns());
  const int64_t slices = divide_up(panels, std::max<int64_t>(1, most_bytes / panel_bytes));
  return divide_up(panels, slices) * kernels.columns();
}

void Panels::multiply(const Cpu& cpu, int64_t rows, const float* input, int64_t input_stride, const float* packed,
                      float* output, int64_t output_stride, bool are_far) const {
  if (rows == 1 && streams_near_panels(outputs, kernels.columns()))
    return stream_float_row(cpu, *this, packed, input, output);
  GemmRows plain(input, input_stride, depth);
  multiply_blocked(cpu, *this, outputs, {reinterpret_cast<const std::byte*>(packed), offset(sizeof(float)), are_far},
                   plain, rows, {output, 0, output_stride});
}

void Panels::pack(const Cpu& cpu, WeightMatrix weights, const float* bias, float* packed) const {
  const int64_t width = kernels.columns();
  for (int64_t first = 0; first < outputs; first += width) {
    const int64_t count = std::min(width, outputs - first);
    const float* source = weights.data + first * weights.output_stride;
    float* panel = packed + offset(first);
    std::fill_n(panel, count < width ? offset(width) : width, 0.0F);
    if (bias != nullptr) std::copy_n(bias + first, count, panel);
    if (weights.depth_stride == 1) {
      transpose(cpu, count, depth, source, weights.output_stride, panel + width, width);
      continue;
    }
    for (int64_t step = 0; step < depth; ++step) {
      constexpr int64_t kRun = 8;  // Floats. Every NR is a multiple, and a call would take longer than the copy.
      const float* from = source + step * weights.depth_stride;
      float* to = panel + (step + 1) * width;
      int64_t i = 0;
      for (; i + kRun <= count; i += kRun) {
        std::memcpy(to + i, from + i, kRun * sizeof(float));
        std::atomic_signal_fence(std::memory_order_seq_cst);  // Or the compiler makes the loop that call again.
      }
      if (i < count) std::copy(from + i, from + count, to + i);
    }
  }
}

}  // namespace pith::kernels
