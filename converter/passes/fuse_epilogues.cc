#include "converter/passes/match.h"
#include "converter/passes/passes.h"

namespace pith::converter {
namespace {

Value* with_residual(Builder& b, const Node& sum) {
  for (size_t side = 0; side < 2; ++side) {
    const Node* layer = open_layer(sum.inputs[side]);
    Value* residual = sum.inputs[1 - side];
    if (layer == nullptr || layer->op.type == format::Op::ConvTranspose) continue;
    const size_t slot = 3;
    if (layer->input(slot) != nullptr || !residual->shape || residual->shape != layer->output()->shape) continue;
    return add_in_place_of(b, *layer, layer->op, with_input(layer->inputs, slot, residual));
  }
  return nullptr;
}

Value* with_activation(Builder& b, const Node& function) {
  const Node* layer = open_layer(function.inputs[0]);
  if (layer == nullptr) return nullptr;
  format::OpUnion op = layer->op;
  *activation_slot(op) = std::make_unique<format::UnaryT>(*function.op.AsUnary());
  return add_in_place_of(b, *layer, op, layer->inputs);
}

}  // namespace

void fuse_epilogues(Graph& graph) {
  rewrite(graph, [](Builder& b, Node& node) {
    Value* fused = nullptr;
    if (made_by(node.output(), BinaryKind::Add) != nullptr) fused = with_residual(b, node);
    if (node.op.type == format::Op::Unary) fused = with_activation(b, node);
    if (fused != nullptr) b.replace(node.output(), fused);
  });
}

}  // namespace pith::converter
