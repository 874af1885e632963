// Matrix products whose weights are too large for the cache. XNNPACK's microkernels would wait for memory on their
// first rows, and leave it idle on the rest. This kernel fetches the next weights evenly while it works on the present
// ones.
#pragma once

#include "kernels/dense/tile.h"

namespace pith::kernels {

// Whether there are enough rows to hide the fetching behind.
inline bool can_stream(const Cpu& cpu, const Panels& panels, int64_t rows) {
  return tile_reads(cpu, panels) && rows > tile_rows(cpu);
}

// Whether it is quicker for a layer with this many packed floats. On Arm, XNNPACK's assembly is scheduled for each
// core.
inline bool streaming_pays(const Cpu& cpu, int64_t floats) {
  return cpu.isa != Isa::kBaseline && floats * int64_t{sizeof(float)} > cpu.l2_bytes / 2;
}

// output[rows, panels.outputs] = input * packed + bias. locate(row, count, width) gives the GatheredRows of a tile, and
// finish(block, offset) is called on each part of the output as soon as it is written.
template <typename Locate, typename Finish>
void multiply_streamed(const Cpu& cpu, const Panels& panels, const float* packed, int64_t rows, const Locate& locate,
                       float* output, int64_t output_stride, Bounds bounds, const Finish& finish) {
  constexpr int64_t kFloat = sizeof(float);
  const int64_t columns = panels.kernels.columns();
  const int64_t slice = std::max<int64_t>(1, cpu.l2_bytes / 4 / (panels.offset(columns) * kFloat)) * columns;
  const int64_t tiles = divide_up(rows, tile_rows(cpu));
  for (int64_t first = 0; first < panels.outputs; first += slice) {
    const int64_t outputs = std::min(slice, panels.outputs - first);
    const float* weights = packed + panels.offset(first);
    const int64_t slice_bytes = panels.offset(round_up(outputs, columns)) * kFloat;
    for (int64_t tile = 0, row = 0; tile < tiles; ++tile) {
      const int64_t count = divide_up(rows - row, tiles - tile);
      const int64_t offset = row * output_stride + first;
      multiply_fetching(
          cpu,
          {locate(row, count, tile_width(cpu, count)), count, outputs, weights, output + offset, output_stride, bounds},
          reinterpret_cast<uintptr_t>(weights) + static_cast<uintptr_t>(slice_bytes + slice_bytes * tile / tiles),
          divide_up(columns * kFloat, tiles));
      finish(Block{count, outputs, output_stride}, offset);
      row += count;
    }
  }
}

// A locate() for rows that are in one piece.
class PlainRows {
 public:
  PlainRows(const float* input, int64_t stride, int64_t depth) : input_(input), stride_(stride), depth_(depth) {}

  GatheredRows operator()(int64_t row, int64_t count, int64_t width) const {
    for (int64_t i = 0; i < width; ++i) table_[i] = input_ + (row + std::min(i, count - 1)) * stride_;
    return {table_, 1, depth_};
  }

 private:
  const float* input_;
  int64_t stride_;
  int64_t depth_;
  mutable const float* table_[Microkernels::kMaxRows] = {};
};

}  // namespace pith::kernels
