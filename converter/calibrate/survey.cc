#include "converter/calibrate/survey.h"

#include <utility>

#include "converter/passes/match.h"

namespace pith::converter {
namespace {

bool is_quantizable(const Node& node) {
  if (!is_layer(node.op) || node.op.type == format::Op::IntegerLayer || node.inputs[0]->constant) return false;
  const std::optional<Array>& weights = node.inputs[1]->constant;
  if (!weights || weights->count() == 0 || weights->shape().rank < 2) return false;
  if (const Value* bias = node.input(2);
      bias != nullptr && !(bias->constant && bias->shape == Shape{weights->shape()[0]}))
    return false;
  return std::ranges::all_of(weights->widened().as<float>(), [](float weight) { return std::isfinite(weight); });
}

bool is_real(Element type) {
  return type == Element::kFloat32 || type == Element::kFloat64 || type == Element::kFloat16 ||
         type == Element::kBfloat16;
}

bool makes_a_choice(const Node& node) {
  using enum format::Op;
  const format::Op op = node.op.type;
  if (op == Cast) return is_real(node.inputs[0]->type) && !is_real(node.output()->type);
  return op == NonZero || op == Suppress || op == ArgExtreme || op == TopK;
}

enum class Dependence : uint8_t { kNone, kSmooth, kThroughChoice };

}  // namespace

void open_epilogues(Graph& graph) {
  rewrite(graph, [](Builder& b, Node& node) {
    if (!is_layer(node.op)) return;
    Value* residual = node.input(3);
    const format::UnaryT* function = activation_of(node.op);
    if ((residual == nullptr && (function == nullptr || function->kind == UnaryKind::Clamp)) || !is_quantizable(node))
      return;
    format::OpUnion op = node.op;
    activation_slot(op)->reset();
    Value* result = add_in_place_of(b, node, op, with_input(node.inputs, 3, nullptr));
    result->shape = node.output()->shape;
    if (residual != nullptr) result = b.binary(BinaryKind::Add, result, residual);
    b.replace(node.output(), function != nullptr ? b.add(*function, {result}) : result);
  });
}

Survey survey_layers(const Graph& graph) {
  Survey survey;
  std::unordered_map<const Value*, Dependence> dependence;
  for (Node* node : graph.nodes) {
    Dependence own = Dependence::kNone;
    for (const Value* input : node->inputs) own = std::max(own, dependence[input]);
    if (own == Dependence::kSmooth && node->op.type == format::Op::Shape) own = Dependence::kNone;
    if (own == Dependence::kSmooth && makes_a_choice(*node)) own = Dependence::kThroughChoice;
    if (is_quantizable(*node)) {
      if (own == Dependence::kThroughChoice) survey.unmeasurable.push_back(node);
      if (own != Dependence::kThroughChoice) survey.layers.push_back(node);
      own = std::max(own, Dependence::kSmooth);
    }
    for (const Value* output : node->outputs) dependence[output] = own;
  }

  std::vector<const Value*> pending(graph.outputs.rbegin(), graph.outputs.rend());
  while (!pending.empty()) {
    const Value* value = pending.back();
    pending.pop_back();
    const Dependence own = std::exchange(dependence[value], Dependence::kNone);
    if (own == Dependence::kSmooth && value->type == Element::kFloat32) {
      survey.measured.push_back(value);
    } else if (own != Dependence::kNone) {
      pending.insert(pending.end(), value->producer->inputs.begin(), value->producer->inputs.end());
    }
  }
  return survey;
}

LayerChannels::LayerChannels(const Node& layer)
    : rows((*layer.inputs[1]->shape)[0]),
      of_group(layer.inputs[1]->shape->back()),
      taps(layer.inputs[1]->shape->stride(0) / of_group) {
  if (layer.op.AsConv() != nullptr) groups = layer.op.AsConv()->groups;
  if (layer.op.AsConvTranspose() != nullptr) groups = layer.op.AsConvTranspose()->groups;
}

}  // namespace pith::converter
