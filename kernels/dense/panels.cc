#include "kernels/dense/panels.h"

#include <algorithm>

#include "kernels/dense/streamed.h"
#include "kernels/tensor/transpose.h"

namespace pith::kernels {

int64_t Panels::slice_outputs(const Cpu& cpu) const {
  if (floats() * int64_t{sizeof(float)} <= cpu.l2_bytes / 2) return round_up(outputs, kernels.columns());
  const int64_t panel_bytes = offset(kernels.columns()) * int64_t{sizeof(float)};
  const int64_t panels = divide_up(outputs, kernels.columns());
  const int64_t slices = divide_up(panels, std::max<int64_t>(1, cpu.l2_bytes / 2 / panel_bytes));
  return divide_up(panels, slices) * kernels.columns();
}

void Panels::multiply(const Cpu& cpu, int64_t rows, const float* input, int64_t input_stride, const float* packed,
                      float* output, int64_t output_stride, bool streams) const {
  if (can_stream(cpu, *this, rows) && (streams || tile_panels(cpu, *this) > 1)) {
    multiply_streamed(cpu, *this, packed, streams, rows, PlainRows(input, input_stride, depth), output, output_stride,
                      {}, [](Block, int64_t) {});
    return;
  }
  const int64_t slice = slice_outputs(cpu);
  for (int64_t first = 0; first < outputs; first += slice) {
    for (int64_t row = 0, count = 0; row < rows; row += count) {
      count = kernels.next_rows(rows - row);
      kernels.multiply(count, std::min(slice, outputs - first), depth, input + row * input_stride, input_stride,
                       packed + offset(first), output + row * output_stride + first, output_stride, {});
    }
  }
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
      std::copy_n(source + step * weights.depth_stride, count, panel + (step + 1) * width);
    }
  }
}

}  // namespace pith::kernels
