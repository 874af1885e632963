// Products of rows that are rounded to eight bits with panels of 4-bit or 8-bit weights.
#pragma once

#include "kernels/narrow/panels.h"
#include "kernels/narrow/streams.h"

namespace pith::kernels {

// A group of a row's elements. It has a scale of its own, so that an outlier coarsens only its neighbours.
struct RoundedGroup {
  int8_t values[NarrowPanels::kLongestGroup];
  int32_t start;  // Where sums start, to make up for weights that are multiplied as unsigned numbers.
  float scale;
  float total;  // Of the rounded elements, for the weights' zero points.
};

// kRoundedTileRows rows times one unpacked panel.
struct RoundedTile {
  const std::byte* panel;
  const RoundedGroup* input;
  int64_t groups;  // Of a row.
  float* output;
  int64_t stride;   // Of the output, in floats.
  int64_t outputs;  // Those beyond the panel do not count.
  uintptr_t ahead;  // What it fetches meanwhile, a line for each group.
};

inline constexpr int kRoundedTileRows = 4;

// The form that a panel is brought into for many rows: a byte for each value, and floats for the scales.
inline NarrowPanels unpacked(NarrowPanels panels) {
  panels.form.type = NarrowType::kInt8;
  panels.form.scales.bytes = 4;
  if (panels.form.zero_points.bytes > 0) panels.form.zero_points.bytes = 4;
  return panels;
}

struct RoundedKernels {
  // Makes the groups of one row. A NaN or an infinity gives its group a scale of NaN.
  void (*round_row)(const NarrowPanels& panels, const float* row, RoundedGroup* groups);
  void (*multiply_row)(const NarrowPanels& panels, const PanelStreams& streams, const RoundedGroup* input);
  // Writes a panel of unpacked(panels), which is what multiply_rows() reads. Null if that reads packed ones.
  void (*unpack)(const NarrowPanels& panels, const std::byte* panel, std::byte* room);
  void (*multiply_rows)(const NarrowPanels& panels, const RoundedTile& tile);
};

// Null ones if this CPU lacks the instructions.
RoundedKernels rounded_kernels(const Cpu& cpu, NarrowType type);

}  // namespace pith::kernels
