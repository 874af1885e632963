// A layer's bias is packed with its weights. So where layers have the same weights and different biases, the biases
// become nodes of their own, and the runtime packs the weights once. Weights are compared by their contents, and across
// bodies: each branch of a merged decoder has a value of its own for them.
#include <unordered_map>

#include "converter/ir/narrow.h"
#include "converter/passes/match.h"
#include "converter/passes/passes.h"
#include "runtime/core/digest.h"

namespace pith::converter {
namespace {

bool have_one_bias(const Node& a, const Node& b) {
  const Value* first = a.input(2);
  const Value* second = b.input(2);
  if (first == nullptr || second == nullptr || !first->constant || !second->constant) return first == second;
  return std::ranges::equal(first->constant->bytes(), second->constant->bytes());
}

bool could_share_weights(const Node& node) {
  return is_layer(node.op) && node.output()->type == Element::kFloat32 && node.inputs[1]->constant &&
         node.inputs[1]->constant->count() >= kLargeWeights;
}

class WeightReaders {
 public:
  void add(const Graph& graph) {
    for (const Node* node : graph.nodes) {
      for (const auto& body : node->bodies) add(*body);
      if (!could_share_weights(*node)) continue;
      Readers*& readers = by_value_[node->inputs[1]];
      if (readers == nullptr) {
        const Array& weights = *node->inputs[1]->constant;
        const Array& stored = weights.is_narrow() ? weights.narrow()->values : weights;
        readers = &by_contents_.try_emplace(runtime::digest_of(stored.bytes()), Readers{node}).first->second;
      }
      readers->biases_differ |= !have_one_bias(*node, *readers->first);
    }
  }

  [[nodiscard]] bool must_give_up_bias(const Node& node) const {
    if (!could_share_weights(node) || node.input(2) == nullptr) return false;
    const auto readers = by_value_.find(node.inputs[1]);
    return readers != by_value_.end() && readers->second->biases_differ;
  }

 private:
  struct Readers {
    const Node* first;
    bool biases_differ = false;
  };

  std::unordered_map<uint64_t, Readers> by_contents_;
  std::unordered_map<const Value*, Readers*> by_value_;
};

void split_off_biases(Graph& graph, const WeightReaders& readers) {
  for (const Node* node : graph.nodes) {
    for (const auto& body : node->bodies) split_off_biases(*body, readers);
  }
  if (std::ranges::none_of(graph.nodes, [&](const Node* node) { return readers.must_give_up_bias(*node); })) return;
  rewrite(graph, [&](Builder& b, Node& node) {
    if (!readers.must_give_up_bias(node)) return;
    format::OpUnion op = node.op;
    const std::unique_ptr<format::UnaryT> activation = std::move(*activation_slot(op));
    Value* sum =
        b.binary(BinaryKind::Add, add_in_place_of(b, node, op, with_input(node.inputs, 2, nullptr)), node.inputs[2]);
    b.replace(node.output(), activation ? b.add(*activation, {sum}) : sum);
  });
}

}  // namespace

void share_weights(Graph& graph) {
  if (graph.outer != nullptr) return;
  WeightReaders readers;
  readers.add(graph);
  split_off_biases(graph, readers);
}

}  // namespace pith::converter
