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

// The layer, reading what came before one such node. A window that overhangs would take the offset for its padding too.
Value* fold_forward(Builder& b, const Node& layer, size_t side) {
  const format::ConvT& conv = *layer.op.AsConv();
  const Node* node = layer.inputs[0]->readers == 1 ? made_by(layer.inputs[0], format::Op::Binary) : nullptr;
  const Value* given = layer.inputs[1];
  const Value* old_bias = layer.input(2);
  if (node == nullptr || conv.groups != 1 || !given->constant || given->constant->is_narrow() ||
      given->constant->count() == 0 || are_large_and_shared(given) ||
      (old_bias != nullptr && (!old_bias->constant || old_bias->shape != Shape{(*given->shape)[0]})) ||
      conv.window->padding != format::Padding::Explicit || std::ranges::any_of(conv.window->pads, std::identity()) ||
      node->inputs[side]->shape != layer.inputs[0]->shape)
    return nullptr;
  const Shape& shape = *given->shape;
  const auto constants = along_last_axis(node->inputs[1 - side], node->inputs[side], shape.back());
  if (!constants) return nullptr;
  std::vector<Affine> maps;
  for (const float constant : *constants) {
    // A large offset, such as a picture's mean, cancels most of its input. In the bias it would do so after rounding.
    constexpr float kLargestOffset = 8;
    const auto affine = affine_of(node->op.AsBinary()->kind, side == 0, constant);
    if (!affine || !is_moderate(affine->scale) || !(std::abs(affine->offset) <= kLargestOffset)) return nullptr;
    maps.push_back(*affine);
  }
  Array weights(Element::kFloat32, shape);
  const std::span<const float> old_weights = given->constant->as<float>();
  const std::span<float> new_weights = weights.as<float>();
  std::vector<float> bias;
  for (size_t i = 0; i < old_weights.size();) {
    double sum = old_bias != nullptr ? old_bias->constant->as<float>()[bias.size()] : 0;
    for (const size_t end = i + shape.stride(0); i < end; ++i) {
      new_weights[i] = old_weights[i] * maps[i % maps.size()].scale;
      sum += double{old_weights[i]} * maps[i % maps.size()].offset;
    }
    bias.push_back(static_cast<float>(sum));
  }
  if (!std::ranges::all_of(bias, [](float value) { return std::isfinite(value); })) return nullptr;
  return add_in_place_of(b, layer, layer.op,
                         {node->inputs[side], b.constant(weights), float_vector(b, bias), layer.input(3)});
}

}  // namespace

void fold_affine_forward(Graph& graph) {
  if (graph.is_quantized) return;
  for (int pass = 0; pass < 2; ++pass) {  // An offset, and the scale before it.
    rewrite(graph, [](Builder& b, Node& node) {
      for (size_t side = 0; node.op.type == format::Op::Conv && side < 2 && !node.dead; ++side) {
        if (Value* folded = fold_forward(b, node, side)) b.replace(node.output(), folded);
      }
    });
  }
}

void fold_affine(Graph& graph) {
  rewrite(graph, [](Builder& b, Node& node) {
    for (size_t side = 0; node.op.type == format::Op::Binary && side < 2 && !node.dead; ++side) {
      if (Value* folded = fold(b, node, side)) b.replace(node.output(), folded);
    }
  });
}

}  // namespace pith::converter
