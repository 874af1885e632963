#include "converter/calibrate/placement.h"

#include <ranges>

#include "converter/ir/functions.h"
#include "converter/passes/match.h"

namespace pith::converter {
namespace {

using format::Op;
using ValueSet = std::unordered_set<const Value*>;

// The inputs that hold data, as against sizes, axes and weights.
std::span<Value* const> operands_of(const Node& node) {
  return std::span(node.inputs)
      .first(node.op.type == Op::Concat || node.op.type == Op::Binary ? node.inputs.size() : 1);
}

bool is_light(const Node& node) {
  if (node.output()->type != Element::kFloat32) return false;
  if (only_moves(node)) return true;
  switch (node.op.type) {
    case Op::Unary: return properties_of(*node.op.AsUnary()).magnifies == Magnifies::kNowhere;
    case Op::Binary:
      return node.op.AsBinary()->kind == BinaryKind::Div ? node.inputs[1]->constant.has_value()
                                                         : node.op.AsBinary()->kind <= BinaryKind::PRelu;
    case Op::Pool: return node.outputs.size() == 1;
    case Op::Reduce: return node.op.AsReduce()->kind == format::ReduceKind::Mean;
    case Op::Resize: return node.op.AsResize()->interpolation == format::Interpolation::Linear;
    default: return false;
  }
}

// What could be integer, if a reader wants it so.
struct Reach {
  Reach(const Graph& graph, const NodeSet& layers) {
    for (const Node* layer : layers) available.insert({layer->inputs[0], layer->output()});
    for (const Node* node : graph.nodes) {
      const auto is_ready = [&](const Value* operand) {
        return available.contains(operand) || (node->op.type == Op::Binary && operand->constant);
      };
      if (!is_light(*node) || !std::ranges::all_of(operands_of(*node), is_ready)) continue;
      light_nodes.insert(node);
      available.insert(node->outputs.begin(), node->outputs.end());
      if (const Value* argument = argument_of(*node)) arguments[node->output()] = argument;
    }
  }

  // The one tensor of whose elements the node's are a function, through however many nodes. Null if there is none.
  [[nodiscard]] const Value* argument_of(const Node& node) const {
    if (node.op.type != Op::Unary && node.op.type != Op::Binary) return nullptr;
    const Value* argument = nullptr;
    for (const Value* operand : node.inputs) {
      if (operand->constant) continue;
      const Value* own = arguments.contains(operand) ? arguments.at(operand) : operand;
      if (argument != nullptr && argument != own) return nullptr;
      argument = own;
    }
    return argument;
  }

  // A function is one table lookup from its argument on, and a sum applies its activation itself.
  [[nodiscard]] bool is_fused(const Value* operand, const Node& reader) const {
    if (!arguments.contains(reader.output())) return false;
    return arguments.contains(operand) ||
           (reader.op.type == Op::Unary && operand->readers == 1 && made_by(operand, Op::Binary) != nullptr);
  }

  ValueSet available;
  NodeSet light_nodes;
  std::unordered_map<const Value*, const Value*> arguments;
};

// A tensor with no other reader takes the range of what is made from it, which may be narrower. Any other hands its
// own on, except into a concatenation.
void share_ranges(const Graph& graph, Placement& placement) {
  auto& range_of = placement.range_of;
  ValueSet inherited;
  for (const Node* node : graph.nodes) {
    if (!placement.integer_nodes.contains(node) || !only_moves(*node)) continue;
    for (const Value* operand : operands_of(*node)) {
      if (operand->readers == 1 && node->outputs.size() == 1 && !inherited.contains(operand)) {
        range_of[operand] = node->output();
      } else if (node->op.type != Op::Concat) {
        for (const Value* output : node->outputs) {
          if (range_of.contains(output) && inherited.insert(output).second) range_of[output] = operand;
        }
      }
    }
  }
  for (auto& [value, source] : range_of) {
    while (range_of.at(source) != source) source = range_of.at(source);
  }
}

}  // namespace

bool only_moves(const Node& node) {
  if (rearranges(node) || node.op.type == Op::Concat || node.op.type == Op::Split) return true;
  if (node.op.type == Op::Pool) return node.op.AsPool()->kind == format::PoolKind::Max && node.outputs.size() == 1;
  const Value* filler = node.input(2);
  return node.op.type == Op::Pad &&
         (filler == nullptr || (filler->constant && filler->type == Element::kFloat32 &&
                                std::ranges::equal(filler->constant->as<float>(), std::array{0.0F})));
}

Placement::Placement(const Graph& graph, const NodeSet& layers) {
  const Reach reach(graph, layers);
  ValueSet wanted;
  for (const Node* node : std::views::reverse(graph.nodes)) {
    const auto is_wanted = [&](const Value* output) { return wanted.contains(output); };
    if (!layers.contains(node) && !(reach.light_nodes.contains(node) && std::ranges::any_of(node->outputs, is_wanted)))
      continue;
    integer_nodes.insert(node);
    for (const Value* operand : operands_of(*node)) {
      if (operand->constant) continue;
      wanted.insert(operand);
      if (!reach.is_fused(operand, *node)) range_of[operand] = operand;
    }
  }
  share_ranges(graph, *this);
}

bool Placement::reads_quantized(const Node& node, size_t slot) const {
  return integer_nodes.contains(&node) && slot < operands_of(node).size() && range_of.contains(node.inputs[slot]);
}

}  // namespace pith::converter
