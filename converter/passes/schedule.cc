// Changes the order of nodes, so that less is held at a time.
#include <unordered_set>
#include <utility>

#include "converter/passes/match.h"
#include "converter/passes/passes.h"

namespace pith::converter {

void search_first(Graph& graph) {
  std::unordered_set<const Node*> early;
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    const Node* node = graph.nodes[i];
    if (node->op.type == format::Op::Neighbours) early.insert(node);
    if (!early.contains(node)) continue;
    for (const Value* input : node->inputs) {
      if (input != nullptr) early.insert(input->producer);
    }
  }
  std::ranges::stable_partition(graph.nodes, [&](const Node* node) { return early.contains(node); });
}

void upsample_last(Graph& graph) {
  const auto enlarges = [](const Node& node) {
    const format::ConvTransposeT* layer = node.op.AsConvTranspose();
    if (layer == nullptr || !node.inputs[1]->constant || node.output()->readers != 1) return false;
    auto outputs = static_cast<double>((*node.inputs[1]->shape)[0]);
    for (const int32_t stride : layer->window->strides) outputs *= stride;
    return outputs > static_cast<double>(node.inputs[1]->shape->back()) * layer->groups;
  };
  std::unordered_set<const Node*> delayed;
  for (const Node* node : graph.nodes) {
    for (const Value* part : node->inputs) {
      if (node->op.type == format::Op::Concat && part->producer != nullptr && enlarges(*part->producer))
        delayed.insert(part->producer);
    }
  }
  for (Node* node : std::exchange(graph.nodes, {})) {
    for (const Value* input : node->inputs) {
      if (input != nullptr && delayed.contains(input->producer)) graph.nodes.push_back(input->producer);
    }
    if (!delayed.contains(node)) graph.nodes.push_back(node);
  }
}

}  // namespace pith::converter
