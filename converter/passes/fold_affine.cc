#include "converter/ir/functions.h"
#include "converter/passes/match.h"
#include "converter/passes/passes.h"

namespace pith::converter {
namespace {

struct Affine {
  float scale = 1;
  float offset = 0;
};

// A factor outside this range could make weights overflow or vanish where the layer's result would not.
bool is_moderate(float scale) { return scale == 0 || (std::abs(scale) > 1e-20F && std::abs(scale) < 1e20F); }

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
  const Node* function = node.inputs[side]->readers == 1 ? made_by(node.inputs[side], format::Op::Unary) : nullptr;
  if (function != nullptr && !properties_of(*function->op.AsUnary()).commutes_with_scale) return nullptr;
  const Node* layer = open_layer(function != nullptr ? function->inputs[0] : node.inputs[side]);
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
    if (!affine || !is_moderate(affine->scale)) return nullptr;
    if (function != nullptr && !(affine->scale > 0 && affine->offset == 0)) return nullptr;
    bias.push_back((old_bias != nullptr ? old_bias->constant->as<float>()[bias.size()] : 0) * affine->scale +
                   affine->offset);
    scales.push_back(affine->scale);
  }
  if (std::ranges::count(scales, 1.0F) != outputs) {
    // Each reader would get a copy of its own. The other branch of a merged decoder is one that cannot be seen here.
    const bool is_in_branch = b.graph().outer != nullptr && layer->op.type == format::Op::Linear;
    if (are_large_and_shared(weights) || (is_in_branch && weights->constant->count() >= kLargeWeights)) return nullptr;
    Integers sizes(weights->rank(), 1);
    sizes[0] = outputs;
    Value* column = float_vector(b, scales);
    weights = b.binary(BinaryKind::Mul, weights, b.reshape(column, b.integers(sizes)));
  }
  Value* result = add_in_place_of(b, *layer, layer->op,
                                  with_input(with_input(layer->inputs, 1, weights), 2, float_vector(b, bias)));
  return function != nullptr ? add_in_place_of(b, *function, function->op, {result}) : result;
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
