// Matrix products whose weights are too large for the cache. XNNPACK's microkernels would wait for memory on their
// first rows, and leave it idle on the rest. This kernel fetches the next weights evenly while it works on the present
// ones.
#pragma once

#include "kernels/dense/tile.h"

namespace pith::kernels {

// Whether there are enough rows to hide the fetching behind.
inline bool can_stream(const Cpu& cpu, const Panels& panels, int64_t rows) {
  return tile_reads(cpu, panels) && rows > kTileRows;
}

// Whether it is quicker for a layer with this many packed floats. On Arm, XNNPACK's assembly is scheduled for each
// core.
inline bool streaming_pays(const Cpu& cpu, int64_t floats) {
  return cpu.isa != Isa::kBaseline && floats * int64_t{sizeof(float)} > cpu.l2_bytes / 2;
}

// output[rows, panels.outputs] = input * packed + bias. locate(row, count, width) gives the GatheredRows of a tile, and
// finish(block, offset) is called on each part of the output as soon as it is written.
template <typename Locate, typename Finish>
void multiply_streamed(const Cpu& cpu, const Panels& panels, const float* packed, bool fetches, int64_t rows,
                       const Locate& locate, float* output, int64_t output_stride, Bounds bounds,
                       const Finish& finish) {
  constexpr int64_t kFloat = sizeof(float);
  const int64_t columns = panels.kernels.columns();
  const int64_t together = tile_panels(cpu, panels);
  const int64_t least_bytes = panels.offset(together * columns) * kFloat;
  const int64_t slice = std::max<int64_t>(1, cpu.l2_bytes / 4 / least_bytes) * together * columns;
  const int64_t tiles = divide_up(rows, kTileRows);
  for (int64_t first = 0; first < panels.outputs; first += slice) {
    const int64_t outputs = std::min(slice, panels.outputs - first);
    const float* weights = packed + panels.offset(first);
    // Panels so deep that the cache cannot hold them beside the next ones go in parts.
    const int64_t parts = outputs == slice ? std::min(panels.depth, divide_up(least_bytes, cpu.l2_bytes / 3)) : 1;
    for (int64_t part = 0; part < parts; ++part) {
      const WindowAxis::Range steps = {panels.depth * part / parts, panels.depth * (part + 1) / parts};
      const bool is_last = part + 1 == parts;
      // What comes next lies in one piece, or in one for each panel. The tiles share the fetching of each.
      const int64_t pieces = parts > 1 ? together : 1;
      const int64_t next = is_last ? panels.offset(round_up(outputs, columns)) : (1 + steps.end) * columns;
      const int64_t piece = parts > 1 ? (1 + steps.end - steps.begin) * columns : next;
      const int64_t shares = std::max<int64_t>(1, tiles / pieces);
      const auto step = static_cast<uintptr_t>(fetches ? divide_up(columns * kFloat, shares * pieces) : 0);
      for (int64_t tile = 0, row = 0; tile < tiles; ++tile) {
        const int64_t count = divide_up(rows - row, tiles - tile);
        const int64_t offset = row * output_stride + first;
        const int64_t ahead =
            fetches ? next + tile % pieces * panels.offset(columns) + piece * (tile / pieces) / shares : 0;
        multiply_fetching(cpu,
                          {locate(row, count, tile_width(count)), count, outputs, weights, output + offset,
                           output_stride, is_last ? bounds : Bounds{}},
                          steps, {reinterpret_cast<uintptr_t>(weights) + static_cast<uintptr_t>(ahead * kFloat), step});
        if (is_last) finish(Block{count, outputs, output_stride}, offset);
        row += count;
      }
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
