#pragma once

#include <functional>

#include "converter/ir/graph.h"

namespace pith::converter {

using Integers = std::vector<int64_t>;
using Permutation = std::vector<int32_t>;

// Appends to a graph. Each node is checked and given shapes as it is added; one that can be computed at once becomes
// constants instead. Everything throws on an invalid node.
class Builder {
 public:
  explicit Builder(Graph& graph) : graph_(graph) {}

  [[nodiscard]] Graph& graph() const { return graph_; }

  // Later nodes are named after this ONNX node.
  void set_origin(std::string name, std::string op_type);

  void set_origin(const Node& namesake) { namesake_ = &namesake; }
  void copy_origin(const Builder& other) { set_origin(other.name(), other.origin()); }

  // What stands in this graph for a value of it, or of one around it.
  Value* local(Value* value);
  Value* input(Element type, const std::optional<Shape>& shape);
  // A value of which nothing but this is known, and that nothing computes.
  Value* placeholder(Element type, const std::optional<Shape>& shape);

  std::vector<Value*> add(format::OpUnion op, std::vector<Value*> inputs, size_t output_count);

  template <typename Table>
  std::vector<Value*> add(Table table, std::vector<Value*> inputs, size_t output_count) {
    format::OpUnion op;
    op.Set(std::move(table));
    return add(std::move(op), std::move(inputs), output_count);
  }

  template <typename Table>
  Value* add(Table table, std::vector<Value*> inputs) {
    return add(std::move(table), std::move(inputs), 1)[0];
  }

  // The outputs are placeholders with the right types and shapes.
  void add_with_bodies(format::OpUnion op, std::vector<Value*> inputs, std::vector<std::shared_ptr<Graph>> bodies,
                       std::vector<Value*> outputs);

  // Within a rewrite: everything that reads `old`, an output of the visited node, reads `replacement` instead.
  void replace(Value* old, Value* replacement);

  Value* constant(const Array& array);
  Value* model_constant(const Array& array);  // One that the model spells out, which allows more folding.
  Value* integers(const Integers& list);
  Value* integer(int64_t scalar);
  Value* scalar(double value, Element type = Element::kFloat32);

  // Shorthand for common nodes. Those that would change nothing return their input.
  Value* unary(format::UnaryKind kind, Value* x, float alpha = 0, float beta = 0);
  Value* binary(format::BinaryKind kind, Value* a, Value* b);
  Value* select(Value* condition, Value* a, Value* b);
  Value* cast(Value* x, Element type);
  Value* reduce(format::ReduceKind kind, Value* x, Value* axes, bool keep_dims = true);
  Value* matmul(Value* a, Value* b, bool transpose_b = false);
  Value* shape_of(Value* x);
  Value* size_of(Value* x, int64_t axis);  // A list of one.
  Value* reshape(Value* x, Value* sizes);  // A zero is a size like any other.
  Value* flatten(Value* x, int axis);
  Value* squeeze(Value* x, const Integers& axes);
  Value* unsqueeze(Value* x, const Integers& axes);
  Value* transpose(Value* x, const Permutation& permutation);
  Value* slice(Value* x, int64_t axis, int64_t start, int64_t end);
  Value* reversed(Value* x, int64_t axis);
  // x, with its rank made known if it was not. A run fails if it is another.
  Value* with_rank(Value* x, int rank);
  Value* concat(std::vector<Value*> parts, int axis = 0);
  Value* expand(Value* x, Value* sizes);
  Value* gather(Value* x, Value* indices, int axis = 0, format::Indexing indexing = format::Indexing::Slices);
  Value* count_to(Value* limit);  // 0, 1, ... as int64.

 private:
  std::vector<Value*> store(Node node);
  [[nodiscard]] const std::string& name() const { return namesake_ != nullptr ? namesake_->name : name_; }
  [[nodiscard]] const std::string& origin() const { return namesake_ != nullptr ? namesake_->origin : origin_; }

  Graph& graph_;
  std::string name_;
  std::string origin_;
  const Node* namesake_ = nullptr;
};

inline constexpr int64_t kToTheEnd = std::numeric_limits<int64_t>::max();

// Visits each node in order. The visitor may add nodes, which go before the visited one, and replace its outputs.
void rewrite(Graph& graph, const std::function<void(Builder&, Node&)>& visit);

Permutation inverse(const Permutation& permutation);

// Takes one axis out, and puts it in at another place.
Permutation moving(int rank, int from, int to);
// From [batch, channels, ...] to [batch, ..., channels].
Permutation to_channels_last(int rank);

}  // namespace pith::converter
