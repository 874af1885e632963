#include "converter/ir/builder.h"
#include <numeric>
#include <utility>

#include "converter/ir/evaluate.h"
#include "converter/ir/fold_narrow.h"

namespace pith::converter {
namespace {

bool is_unread(const Node& node) {
  return std::ranges::all_of(node.outputs, [](const Value* output) { return output->readers == 0; });
}

// Takes an unread node out of the reader counts, along with the nodes that only it needed.
void release(Node& first) {
  std::vector<Node*> pending = {&first};
  while (!pending.empty()) {
    Node& node = *pending.back();
    pending.pop_back();
    if (node.dead || !is_unread(node)) continue;
    node.dead = true;
    for (Value* input : node.inputs) {
      if (input != nullptr && --input->readers == 0 && input->producer != nullptr) pending.push_back(input->producer);
    }
  }
}

void resolve(std::vector<Value*>& values) {
  for (Value*& value : values) {
    while (value != nullptr && value->replacement != nullptr) value = value->replacement;
  }
}

}  // namespace

void Builder::set_origin(std::string name, std::string op_type) {
  name_ = std::move(name);
  origin_ = std::move(op_type);
  namesake_ = nullptr;
}

Value* Builder::placeholder(Element type, const std::optional<Shape>& shape) {
  return &graph_.value_storage.emplace_back(Value{.type = type, .owner = &graph_, .shape = shape});
}

Value* Builder::input(Element type, const std::optional<Shape>& shape) {
  return graph_.inputs.emplace_back(placeholder(type, shape));
}

Value* Builder::local(Value* value) {
  if (value == nullptr || value->owner == &graph_) return value;
  if (graph_.outer == nullptr) unsupported("it uses a value of another graph's sparse layers");
  Value*& stand_in = graph_.stand_ins[value];
  if (stand_in != nullptr) return stand_in;
  if (value->constant) return stand_in = constant(*value->constant);
  graph_.captures.push_back(Builder(*graph_.outer).local(value));
  stand_in = input(value->type, value->shape);
  stand_in->elements = value->elements;
  return stand_in;
}

void Builder::add_with_bodies(format::OpUnion op, std::vector<Value*> inputs,
                              std::vector<std::shared_ptr<Graph>> bodies, std::vector<Value*> outputs) {
  for (Value*& input : inputs) input = local(input);
  for (const auto& body : bodies) inputs.insert(inputs.end(), body->captures.begin(), body->captures.end());
  if (!outputs.empty())
    store({std::move(op), std::move(inputs), std::move(outputs), name(), origin(), std::move(bodies)});
}

std::vector<Value*> Builder::add(format::OpUnion op, std::vector<Value*> inputs, size_t output_count) {
  while (!inputs.empty() && inputs.back() == nullptr) inputs.pop_back();
  for (Value*& input : inputs) input = local(input);
  Node node = {std::move(op), std::move(inputs), {}, name(), origin()};
  for (size_t i = 0; i < output_count; ++i) node.outputs.push_back(placeholder(Element::kFloat32, {}));
  if (std::vector<Value*> narrow = fold_narrow(*this, node); !narrow.empty()) return narrow;
  evaluate(node, *graph_.symbols, *graph_.folding_allowance);
  if (std::ranges::all_of(node.outputs, [](const Value* output) { return output->constant.has_value(); })) {
    graph_.constants.insert(graph_.constants.end(), node.outputs.begin(), node.outputs.end());
    return node.outputs;
  }

  return store(std::move(node));
}

std::vector<Value*> Builder::store(Node node) {
  Node& stored = *graph_.nodes.emplace_back(&graph_.node_storage.emplace_back(std::move(node)));
  graph_.ops.set(static_cast<size_t>(stored.op.type));
  graph_.is_tidy = false;
  for (Value* input : stored.inputs) {
    if (input != nullptr) ++input->readers;
  }
  for (Value* output : stored.outputs) {
    output->producer = &stored;
    output->constant.reset();
  }
  return stored.outputs;
}

void Builder::replace(Value* old, Value* replacement) {
  if (old == replacement) return;
  graph_.is_tidy = false;
  // Values further on were given their unknown sizes by the old one.
  if (replacement->readers == 0 && replacement->producer != nullptr && old->shape) replacement->shape = old->shape;
  replacement->readers += std::exchange(old->readers, 0);
  old->replacement = replacement;
  release(*old->producer);
}

void rewrite(Graph& graph, const std::function<void(Builder&, Node&)>& visit) {
  if (!graph.is_tidy) remove_dead_code(graph);
  Builder builder(graph);
  const std::vector<Node*> nodes = std::exchange(graph.nodes, {});
  graph.nodes.reserve(nodes.size());
  for (Node* node : nodes) {
    if (!graph.is_tidy) resolve(node->inputs);
    builder.set_origin(*node);
    if (!node->dead) visit(builder, *node);
    graph.nodes.push_back(node);
  }
  resolve(graph.outputs);
  if (!graph.is_tidy) remove_dead_code(graph);
}

Permutation inverse(const Permutation& permutation) {
  Permutation result(permutation.size());
  for (size_t i = 0; i < permutation.size(); ++i) result[permutation[i]] = static_cast<int32_t>(i);
  return result;
}

Permutation moving(int rank, int from, int to) {
  Permutation permutation(rank);
  std::iota(permutation.begin(), permutation.end(), 0);
  if (rank == 0) return permutation;
  permutation.erase(permutation.begin() + from);
  permutation.insert(permutation.begin() + to, from);
  return permutation;
}

Permutation to_channels_last(int rank) { return moving(rank, std::min(1, rank - 1), rank - 1); }

}  // namespace pith::converter
