// What the passes for quantized graphs ask of a value.
#pragma once

#include "converter/passes/match.h"

namespace pith::converter {

// The Dequantize that a value comes from, perhaps rearranged. Null if there is none.
inline const Node* dequantizer_of(const Value* value) {
  for (int i = 0; i < kMostRearrangements && value->producer != nullptr && rearranges(*value->producer); ++i)
    value = value->producer->inputs[0];
  return made_by(value, format::Op::Dequantize);
}

// For a value that has a dequantizer: its quantized values, rearranged likewise.
inline Value* quantized_behind(Builder& b, Value* value) {
  const Node& node = *value->producer;
  if (node.op.type == format::Op::Dequantize) return node.inputs[0];
  Value* quantized = add_in_place_of(b, node, node.op, with_input(node.inputs, 0, quantized_behind(b, node.inputs[0])));
  if (value->shape) quantized->shape = value->shape;
  return quantized;
}

}  // namespace pith::converter
