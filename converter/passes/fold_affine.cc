#include "converter/passes/match.h"
#include "converter/passes/passes.h"

namespace pith::converter {
namespace {

struct Affine {
  float scale = 1;
  float offset = 0;
};

// What the node does to x, its operand on that side, for one value of its constant.
std::optional<Affine> affine_of(BinaryKind kind, bool x_is_first, float constant) {
  switch (kind) {
    case BinaryKind::Add: return {{1, constant}};
    case BinaryKind::Sub: return x_is_first ? Affine{1, -constant} : Affine{-1, constant};
    case BinaryKind::Mul: return {{constant, 0}};
    case BinaryKind::Div: return x_is_first ? std::optional(Affine{1 / constant, 0}) : std::nullopt;
    default: return {};
  }
}

Value* fold(Builder& b, const Node& node, size_t side) {
  const Node* layer = open_layer(node.inputs[side]);
  if (layer == nullptr || layer->input(3) != nullptr) return nullptr;
  Value* weights = layer->inputs[1];
  const Value* old_bias = layer->input(2);
  if (!weights->constant || weights->rank() < 1 || (old_bias != nullptr && !old_bias->constant)) return nullptr;
  const Dim outputs = weights->constant->shape()[0];
  const auto constants = along_last_axis(node.inputs[1 - side], node.inputs[side], outputs);
  if (!constants || (old_bias != nullptr && old_bias->shape != Shape{outputs})) return nullptr;

  std::vector<float> scales;
  std::vector<float> bias;
  for (const float constant : *constants) {
    const auto affine = affine_of(node.op.AsBinary()->kind, side == 0, constant);
    if (!affine || !std::isfinite(affine->scale)) return nullptr;
    bias.push_back((old_bias != nullptr ? old_bias->constant->as<float>()[bias.size()] : 0) * affine->scale +
                   affine->offset);
    scales.push_back(affine->scale);
  }
  if (std::ranges::count(scales, 1.0F) != outputs) {
    Integers sizes(weights->rank(), 1);
    sizes[0] = outputs;
    Value* column = float_vector(b, scales);
    weights = b.binary(BinaryKind::Mul, weights, b.reshape(column, b.integers(sizes)));
  }
  return add_in_place_of(b, *layer, layer->op,
                         with_input(with_input(layer->inputs, 1, weights), 2, float_vector(b, bias)));
}

}  // namespace

void fold_affine(Graph& graph) {
  rewrite(graph, [](Builder& b, Node& node) {
    for (size_t side = 0; node.op.type == format::Op::Binary && side < 2 && !node.dead; ++side) {
      if (Value* folded = fold(b, node, side)) b.replace(node.output(), folded);
    }
  });
}

}  // namespace pith::converter
