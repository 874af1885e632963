#include <unordered_map>

#include "converter/passes/match.h"
#include "converter/passes/passes.h"

namespace pith::converter {
namespace {

// Outputs. A wider layer fills its tiles, and has enough arithmetic to hide the reading of its input.
constexpr int64_t kWidestHead = 64;
// The Split copies the results, so they have to be few beside the inputs.
constexpr int64_t kInputsForEachOutput = 4;

bool is_head(const Node& node) {
  const format::ConvT* conv = node.op.AsConv();
  const Value* weights = node.input(1);
  const Value* bias = node.input(2);
  if (conv == nullptr || conv->groups != 1 || node.input(3) != nullptr || !weights->constant ||
      weights->constant->is_narrow() || (bias != nullptr && !bias->constant))
    return false;
  const Shape& shape = *weights->shape;
  // Pruned weights are left to be stored as blocks of their own.
  return shape[0] > 0 && shape[0] <= kWidestHead && shape[0] * kInputsForEachOutput <= shape.back() &&
         std::ranges::count(weights->constant->as<float>(), 0.0F) < shape.count() / 8;
}

bool can_merge(const Node& a, const Node& b) {
  const auto first = serialize(a.op);
  const auto second = serialize(b.op);
  const int rank = a.inputs[1]->rank();
  return std::ranges::equal(std::span(first.data(), first.size()), std::span(second.data(), second.size())) &&
         rank == b.inputs[1]->rank() && a.inputs[1]->shape->slice(1, rank) == b.inputs[1]->shape->slice(1, rank);
}

}  // namespace

void merge_heads(Graph& graph) {
  if (graph.is_quantized) return;  // Each head's result has a quantizer of its own.
  constexpr size_t kMostHeads = 16;
  std::unordered_map<const Value*, std::vector<const Node*>> by_input;
  std::unordered_map<const Node*, const std::vector<const Node*>*> groups;
  for (const Node* node : graph.nodes) {
    if (!is_head(*node)) continue;
    std::vector<const Node*>& group = by_input[node->inputs[0]];
    if (group.size() < kMostHeads && (group.empty() || can_merge(*group[0], *node)))
      groups[group.emplace_back(node)] = &group;
  }
  if (groups.size() == by_input.size()) return;

  std::unordered_map<const Node*, Value*> results;
  rewrite(graph, [&](Builder& b, Node& node) {
    const auto group = groups.find(&node);
    if (group == groups.end() || group->second->size() < 2) return;
    if (!results.contains(&node)) {
      std::vector<Value*> weights;
      std::vector<Value*> biases;
      Integers sizes;
      for (const Node* head : *group->second) {
        sizes.push_back((*weights.emplace_back(head->inputs[1])->shape)[0]);
        biases.push_back(head->input(2) != nullptr ? head->inputs[2]
                                                   : float_vector(b, std::vector<float>(sizes.back())));
      }
      Value* all = b.add(node.op, {node.inputs[0], b.concat(weights), b.concat(biases)}, 1)[0];
      const std::vector<Value*> parts = b.add(format::SplitT{{}, -1}, {all, b.integers(sizes)}, sizes.size());
      for (size_t i = 0; i < parts.size(); ++i) results[(*group->second)[i]] = parts[i];
    }
    b.replace(node.output(), results[&node]);
  });
}

}  // namespace pith::converter
