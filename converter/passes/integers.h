// What the passes for quantized graphs ask of a value.
#pragma once

#include "converter/ir/grid.h"
#include "converter/passes/match.h"

namespace pith::converter {

// Whether the node's result is made of copies of its first input's elements, whatever their type.
inline bool rearranges(const Node& node) {
  switch (node.op.type) {
    case format::Op::Reshape:
    case format::Op::Flatten:
    case format::Op::Squeeze:
    case format::Op::Unsqueeze:
    case format::Op::Transpose:
    case format::Op::Slice:
    case format::Op::Gather:
    case format::Op::Expand:
    case format::Op::Tile: return true;
    case format::Op::Pad: return node.op.AsPad()->mode != format::PadMode::Constant;
    case format::Op::Resize:
      return node.op.AsResize()->interpolation == format::Interpolation::Nearest &&
             node.op.AsResize()->coordinates != format::Coordinates::CropAndResize;
    default: return false;
  }
}

// How far the passes look through such nodes.
inline constexpr int kMostRearrangements = 16;

// The Dequantize that a value comes from, perhaps rearranged. Null if there is none.
inline const Node* dequantizer_of(const Value* value) {
  for (int i = 0; i < kMostRearrangements && value->producer != nullptr && rearranges(*value->producer); ++i)
    value = value->producer->inputs[0];
  return made_by(value, format::Op::Dequantize);
}

// For a value that has a dequantizer: its levels, rearranged likewise.
inline Value* levels_behind(Builder& b, Value* value) {
  const Node& node = *value->producer;
  if (node.op.type == format::Op::Dequantize) return node.inputs[0];
  Value* levels = add_in_place_of(b, node, node.op, with_input(node.inputs, 0, levels_behind(b, node.inputs[0])));
  if (value->shape) levels->shape = value->shape;
  return levels;
}

}  // namespace pith::converter
