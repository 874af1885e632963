#include "converter/passes/integers.h"
#include "converter/passes/passes.h"

namespace pith::converter {
namespace {

using format::Op;

bool moves_channels(const Node& transpose, bool to_last) {
  const int rank = transpose.inputs[0]->rank();
  return rank >= 3 && transpose.op.AsTranspose()->permutation ==
                          (to_last ? to_channels_last(rank) : inverse(to_channels_last(rank)));
}

Value* with_transpose_inside(Builder& b, const Node& node) {
  const Node* earlier = node.input(0) != nullptr && node.inputs[0]->readers == 1 ? node.inputs[0]->producer : nullptr;
  if (earlier == nullptr || (node.op.type == Op::Transpose) == (earlier->op.type == Op::Transpose)) return nullptr;
  const Node& transpose = node.op.type == Op::Transpose ? node : *earlier;
  const Node& other = node.op.type == Op::Transpose ? *earlier : node;
  const bool quantizes = other.op.type == Op::Quantize;
  if ((!quantizes && other.op.type != Op::Dequantize) || transposes(other.op) || !moves_channels(transpose, quantizes))
    return nullptr;
  format::OpUnion op = other.op;
  (quantizes ? op.AsQuantize()->transposes : op.AsDequantize()->transposes) = true;
  return add_in_place_of(b, other, op, with_input(other.inputs, 0, earlier->inputs[0]));
}

}  // namespace

void transpose_at_quantizers(Graph& graph) {
  rewrite(graph, [](Builder& b, Node& node) {
    if (Value* fused = with_transpose_inside(b, node)) b.replace(node.output(), fused);
  });
}

}  // namespace pith::converter
