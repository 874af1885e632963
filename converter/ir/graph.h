// The converter's graph. Its ops are those of the file format.
#pragma once

#include <bitset>
#include <deque>
#include <optional>
#include <unordered_map>

#include "converter/ir/array.h"
#include "converter/ir/symbols.h"

namespace pith::converter {

struct Graph;
struct Node;

// Elements. A second copy of this many weights costs more than one more pass over their layer's output.
inline constexpr size_t kLargeWeights = 1 << 16;

// What every pass reads comes first, in one cache line.
struct Value {
  Element type = Element::kFloat32;
  int readers = 0;  // Inputs of nodes, and outputs of the graph.
  Graph* owner = nullptr;
  Node* producer = nullptr;
  Value* replacement = nullptr;  // Stands in for it in the nodes that a rewrite has yet to visit.
  std::optional<Shape> shape;    // Absent if even the rank is unknown.
  std::optional<Array> constant;
  std::optional<Array> elements;  // Of a small integer tensor, as int64, with codes for the unknown ones.

  // -1 if unknown.
  [[nodiscard]] int rank() const { return shape ? shape->rank : -1; }
  [[nodiscard]] bool has_static_shape() const { return shape && shape->is_static(); }
};

struct Node {
  format::OpUnion op;
  std::vector<Value*> inputs;  // Null where one is absent.
  std::vector<Value*> outputs;
  std::string name;
  std::string origin;
  std::vector<std::shared_ptr<Graph>> bodies;  // What they capture comes last among the inputs.
  bool dead = false;
  bool is_exact = false;     // A later op would magnify its rounding errors.
  std::string float_reason;  // Why a layer of a quantized model does not run as integers.
  bool has_background = false;

  [[nodiscard]] Value* input(size_t i) const { return i < inputs.size() ? inputs[i] : nullptr; }
  [[nodiscard]] Value* output() const { return outputs[0]; }
};

struct Graph {
  Graph() = default;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  std::vector<Value*> inputs;
  std::vector<Value*> outputs;
  std::vector<Node*> nodes;      // Each after those that it reads.
  bool is_quantized = false;     // The model rounds some of its tensors to quantized values.
  Graph* outer = nullptr;        // Of a body.
  std::vector<Value*> captures;  // The outer values that its last inputs stand for. Only while it is being built.
  std::unordered_map<const Value*, Value*> stand_ins;  // Likewise: for those values, and for outer constants.
  // Of large constants, so that layers which share weights go on sharing them.
  std::map<std::pair<const Value*, std::vector<int32_t>>, Value*> transposed;
  std::shared_ptr<SymbolTable> symbols = std::make_shared<SymbolTable>();
  // In bytes, and shared with the bodies. Each constant from the model adds to it. Once it is spent, nodes are left to
  // run time.
  std::shared_ptr<double> folding_allowance = std::make_shared<double>(1 << 28);
  std::bitset<static_cast<size_t>(format::Op::MAX) + 1> ops;  // Those that it has, or has had.
  bool is_tidy = false;                                       // Nothing was added or replaced since remove_dead_code().
  std::vector<Value*> constants;                              // Those that still hold their elements.
  std::deque<Value> value_storage;
  std::deque<Node> node_storage;
};

// Drops the nodes and constants that no output needs, and counts the readers anew.
void remove_dead_code(Graph& graph);

// Where a layer keeps its activation. Null for the ops that are not layers.
std::unique_ptr<format::UnaryT>* activation_slot(format::OpUnion& op);

inline bool is_layer(const format::OpUnion& op) { return activation_slot(const_cast<format::OpUnion&>(op)) != nullptr; }
// Null if the op has none.
const format::UnaryT* activation_of(const format::OpUnion& op);

// An op's attributes as a FlatBuffer whose root is its table.
flatbuffers::DetachedBuffer serialize(const format::OpUnion& op);

// A node on each line.
std::string print(const Graph& graph);

}  // namespace pith::converter
