// Swaps a node with the views or the Concat of channels that feed it, where that brings it next to the layers behind:
//
//   op(Reshape(layer))      becomes  Reshape(op(layer))
//   op(Concat(one, other))  becomes  Concat(op(one), op(other))
//
// fold_affine and fuse_epilogues then take it into those layers.
#include "converter/passes/passes.h"
#include "converter/passes/scales.h"

namespace pith::converter {
namespace {

// Zero unless known.
Dim channels_of(const Value* value) { return value->rank() > 0 ? std::max<Dim>(value->shape->back(), 0) : 0; }

bool is_affine(const Node& node) {
  using enum BinaryKind;
  const format::BinaryT* op = node.op.AsBinary();
  return op != nullptr && (op->kind == Add || op->kind == Sub || op->kind == Mul || op->kind == Div);
}

// For a node with a constant for each channel as its other operand: those constants.
std::optional<std::vector<float>> constants_beside(const Node& node, size_t side) {
  const Value* x = node.inputs[side];
  if (node.op.type != format::Op::Binary || channels_of(x) == 0) return {};
  return along_last_axis(node.inputs[1 - side], x, channels_of(x));
}

bool joins_channels(const Node& node) {
  const format::ConcatT* concat = node.op.AsConcat();
  return concat != nullptr && (concat->axis == -1 || concat->axis == node.output()->rank() - 1) &&
         std::ranges::all_of(node.inputs, channels_of);
}

bool is_move(const Node* node) { return node != nullptr && (is_view(node) || joins_channels(*node)); }

// Whether all of it comes from layers that could still take a scale, or else an activation, and nothing else reads it
// on its way.
bool comes_from_layers(const Value* value, bool for_scale, int depth = 0) {
  const Node* node = is_private(value) && depth < kMostRearrangements ? value->producer : nullptr;
  if (node == nullptr || open_layer(value) != nullptr) return node != nullptr;
  const auto does = [&](const Value* input) { return comes_from_layers(input, for_scale, depth + 1); };
  if (is_view(node)) return (!for_scale || channels_of(node->inputs[0]) == channels_of(value)) && does(node->inputs[0]);
  if (joins_channels(*node)) return std::ranges::all_of(node->inputs, does);
  const bool adds_residual =
      !for_scale && made_by(value, BinaryKind::Add) != nullptr && node->inputs[0]->shape == node->inputs[1]->shape;
  const auto leads_on = [&](size_t side) {
    return (adds_residual || constants_beside(*node, side)) && does(node->inputs[side]);
  };
  return is_affine(*node) && (leads_on(0) || leads_on(1));
}

// Makes `value` anew from apply(x, channel) of each x before its moves, which begins at that channel of the value.
Value* moved_after(Builder& b, Value* value, Dim channel, const std::function<Value*(Value*, Dim)>& apply) {
  const Node* move = value->producer;
  if (!is_move(move)) return apply(value, channel);
  std::vector<Value*> inputs = move->inputs;
  for (Value*& input : std::span(inputs).first(is_view(move) ? 1 : inputs.size())) {
    input = moved_after(b, input, channel, apply);
    channel += channels_of(input);
  }
  return add_in_place_of(b, *move, move->op, inputs);
}

// What lies before views that end in the shape that they began with, such as those around a BatchNorm of tokens.
Value* before_round_trip(Value* value) {
  Value* source = value;
  for (int depth = 0; depth < kMostRearrangements && is_view(source->producer) && is_private(source); ++depth)
    source = source->producer->inputs[0];
  return value->shape && source->shape == value->shape ? source : value;
}

Value* hoisted(Builder& b, const Node& node, size_t side) {
  Value* value = node.inputs[side];
  if (!is_move(value->producer)) return nullptr;
  const auto constants = constants_beside(node, side);
  if (!comes_from_layers(value, constants.has_value())) return nullptr;
  if (Value* source = before_round_trip(value); source != value && !is_move(source->producer))
    return add_in_place_of(b, node, node.op, with_input(node.inputs, side, source));
  if (node.op.type != format::Op::Unary && !constants) return nullptr;
  return moved_after(b, value, 0, [&](Value* x, Dim channel) {
    std::vector<Value*> inputs = with_input(node.inputs, side, x);
    if (constants) {
      const auto first = constants->begin() + channel;
      inputs[1 - side] = float_vector(b, {first, first + channels_of(x)});
    }
    return add_in_place_of(b, node, node.op, inputs);
  });
}

}  // namespace

void hoist_epilogues(Graph& graph) {
  if (graph.is_quantized) return;  // A layer's result is rounded before it is moved.
  rewrite(graph, [](Builder& b, Node& node) {
    if (node.op.type != format::Op::Unary && !is_affine(node)) return;
    for (size_t side = 0; side < node.inputs.size() && !node.dead; ++side) {
      if (Value* result = hoisted(b, node, side)) b.replace(node.output(), result);
    }
  });
}

}  // namespace pith::converter
