// Where the quantizers go.
//
// An int8 layer's input gets one. So do the inputs of the light ops (sums, pools, activations, data movement) that lead
// from one such layer to another, so that no float tensor lies between. Every other reader, and every output of the
// model, takes a tensor as it was before its quantizer.
#pragma once

#include "converter/calibrate/survey.h"

namespace pith::converter {

struct Placement {
  Placement(const Graph& graph, const NodeSet& layers);

  [[nodiscard]] bool reads_quantized(const Node& node, size_t slot) const;

  NodeSet integer_nodes;  // The layers, and the light ops between them.
  // For each tensor that gets a quantizer, the one whose range it takes. Tensors share a range where an op only moves
  // their elements, which are then rounded once. With fewer layers, no other tensor appears here.
  std::unordered_map<const Value*, const Value*> range_of;
};

// Whether a node's result is made of its operands' elements and of zeros.
bool only_moves(const Node& node);

}  // namespace pith::converter
