#include <unordered_map>

#include "converter/passes/match.h"
#include "converter/passes/passes.h"

namespace pith::converter {
namespace {

bool have_one_bias(const Node& a, const Node& b) {
  const Value* first = a.input(2);
  const Value* second = b.input(2);
  if (first == nullptr || second == nullptr || !first->constant || !second->constant) return first == second;
  return std::ranges::equal(first->constant->bytes(), second->constant->bytes());
}

bool has_shared_weights(const Node& node) {
  return is_layer(node.op) && node.op.type != format::Op::IntegerLayer && are_large_and_shared(node.inputs[1]);
}

}  // namespace

void share_weights(Graph& graph) {
  std::unordered_map<const Value*, const Node*> first_readers;
  std::unordered_map<const Value*, bool> biases_differ;
  for (const Node* node : graph.nodes) {
    if (has_shared_weights(*node))
      biases_differ[node->inputs[1]] |=
          !have_one_bias(*node, *first_readers.try_emplace(node->inputs[1], node).first->second);
  }
  if (std::ranges::none_of(biases_differ, [](const auto& entry) { return entry.second; })) return;
  rewrite(graph, [&](Builder& b, Node& node) {
    if (!has_shared_weights(node) || !biases_differ[node.inputs[1]] || node.input(2) == nullptr) return;
    format::OpUnion op = node.op;
    const std::unique_ptr<format::UnaryT> activation = std::move(*activation_slot(op));
    Value* sum =
        b.binary(BinaryKind::Add, add_in_place_of(b, node, op, with_input(node.inputs, 2, nullptr)), node.inputs[2]);
    b.replace(node.output(), activation ? b.add(*activation, {sum}) : sum);
  });
}

}  // namespace pith::converter
