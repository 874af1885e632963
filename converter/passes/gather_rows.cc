// A window partition, a roll and their inverses only put the rows of each image in another order. Here any run of such
// moves beside a Linear becomes one Gather before it. The runtime then has the layer read its rows through that list.
//
// The order is found by applying the same nodes to a constant of the rows' numbers.
#include <numeric>
#include <unordered_map>

#include "converter/passes/match.h"
#include "converter/passes/passes.h"

namespace pith::converter {
namespace {

constexpr int64_t kFewestRows = 16;     // Of an image. Fewer are quicker to copy.
constexpr int64_t kMostRows = 1 << 16;  // It bounds the list in the file.
constexpr int kLongestRun = 32;         // Nodes.

// The sizes of [images, ..., channels] but for the first, if they are known.
std::optional<Shape> image_shape(const Value* value) {
  if (value->type != Element::kFloat32 || value->rank() < 3) return {};
  const Shape shape = value->shape->slice(1, value->rank());
  const bool fits =
      shape.is_static() && shape.is_possible() && shape.count() > 0 && shape.count(0, shape.rank - 1) <= kMostRows;
  return fits ? std::optional(shape) : std::nullopt;
}

int64_t rows_of(const Value* value) { return value->shape->count(1, value->rank() - 1); }

// The inputs whose rows a node moves, each within its image. None for any other node.
std::span<Value* const> moved_inputs(const Node* node) {
  if (node == nullptr || node->outputs.size() != 1 || !image_shape(node->output())) return {};
  const int rank = node->output()->rank();
  const auto is_inner = [&](int64_t axis) { return (axis + rank) % rank > 0 && (axis + rank) % rank < rank - 1; };
  bool moves = is_view(node);
  if (const auto* transpose = node->op.AsTranspose())
    moves =
        !transpose->permutation.empty() && transpose->permutation[0] == 0 && transpose->permutation.back() == rank - 1;
  if (const auto* concat = node->op.AsConcat()) moves = is_inner(concat->axis);
  if (node->op.type == format::Op::Slice) {
    moves = node->input(3) != nullptr &&
            std::all_of(node->inputs.begin() + 1, node->inputs.end(),
                        [](const Value* list) { return list && list->constant; }) &&
            std::ranges::all_of(node->inputs[3]->constant->as<int64_t>(), is_inner);
  }
  if (!moves) return {};
  const auto inputs = std::span(node->inputs).first(node->op.type == format::Op::Concat ? node->inputs.size() : 1);
  const auto keeps_rows = [&](const Value* input) {
    return image_shape(input) && input->shape->back() == node->output()->shape->back();
  };
  return std::ranges::all_of(inputs, keeps_rows) ? inputs : std::span<Value* const>();
}

// The moves that lead to a value from one source.
class Moves {
 public:
  explicit Moves(Value* end) : end_(end), source_(find_source(end, kLongestRun)) {}

  [[nodiscard]] Value* source() const { return source_; }
  // Whether it does more than a view could.
  [[nodiscard]] bool reorders() const {
    return std::ranges::any_of(sources_, [&](const auto& entry) {
      const auto& [value, source] = entry;
      return source == source_ && value != source &&
             (made_by(value, format::Op::Transpose) || made_by(value, format::Op::Concat));
    });
  }

  // Whether nothing else reads its source, or a value on the way.
  [[nodiscard]] bool is_private() const {
    std::unordered_map<const Value*, int> uses;
    for (const auto& [value, source] : sources_) {
      if (source != source_ || value == source) continue;
      for (const Value* input : moved_inputs(value->producer)) ++uses[input];
    }
    return std::ranges::all_of(uses, [](const auto& entry) { return entry.first->readers == entry.second; });
  }

  // For each row of one image of the end, that of the source. Null if the moves cross from image to image.
  Value* order(Builder& b) { return order_of(b, end_); }

 private:
  Value* find_source(Value* value, int depth) {
    if (const auto known = sources_.find(value); known != sources_.end()) return known->second;
    const auto inputs = depth > 0 ? moved_inputs(value->producer) : std::span<Value* const>();
    Value* source = inputs.empty() ? value : find_source(inputs[0], depth - 1);
    const bool is_first_view = is_view(value->producer) && !inputs.empty() && source == inputs[0];
    if (is_first_view ||
        std::ranges::any_of(inputs, [&](Value* input) { return find_source(input, depth - 1) != source; }))
      source = value;
    return sources_[value] = source;
  }

  // Its shape is the value's, with one image of the source and one channel.
  Value* order_of(Builder& b, Value* value) {
    if (const auto known = orders_.find(value); known != orders_.end()) return known->second;
    Integers sizes(value->shape->begin(), value->shape->end());
    sizes.front() = sizes.back() = 1;
    if (value == source_) {
      const Array numbers(Element::kInt64, checked_shape(sizes));
      std::iota(numbers.as<int64_t>().begin(), numbers.as<int64_t>().end(), 0);
      return orders_[value] = b.constant(numbers);
    }
    const Node& node = *value->producer;
    std::vector<Value*> inputs = node.inputs;
    for (size_t i = 0; i < moved_inputs(&node).size(); ++i) {
      inputs[i] = order_of(b, inputs[i]);
      if (inputs[i] == nullptr || (*inputs[i]->shape)[0] != (*inputs[0]->shape)[0]) return orders_[value] = nullptr;
    }
    const int64_t rows = inputs[0]->shape->count();
    if (is_view(&node) && rows % rows_of(value) != 0) return orders_[value] = nullptr;
    sizes.front() = rows / rows_of(value);
    Value* order = is_view(&node) ? b.reshape(inputs[0], b.integers(sizes)) : b.add(node.op, inputs, 1)[0];
    return orders_[value] = order->constant ? order : nullptr;
  }

  std::unordered_map<const Value*, Value*> sources_;
  std::unordered_map<const Value*, Value*> orders_;
  Value* end_;
  Value* source_;
};

// The Linear that makes the rows of a value for it alone, through any views.
const Node* layer_behind(const Value* value) {
  const Dim channels = value->shape->back();
  while (is_view(value->producer) && value->producer->inputs[0]->readers == 1) value = value->producer->inputs[0];
  const Node* layer = made_by(value, format::Op::Linear);
  const bool fits = layer != nullptr && layer->input(3) == nullptr && layer->inputs[1]->constant &&
                    layer->inputs[1]->shape->count() > 0 && (*layer->inputs[1]->shape)[0] == channels;
  return fits ? layer : nullptr;
}

void fold_run(Builder& b, Value* end, bool feeds_layer) {
  Moves run(end);
  if (run.source() == end || !run.reorders() || rows_of(run.source()) < kFewestRows) return;
  const Node* layer = run.is_private() ? layer_behind(run.source()) : nullptr;
  Value* order = layer != nullptr || feeds_layer ? run.order(b) : nullptr;
  if (order == nullptr || order->shape->count() > std::min(kMostRows, rows_of(run.source()))) return;

  Integers sizes(end->shape->begin(), end->shape->end());
  sizes.front() = -1;
  if (layer != nullptr) sizes.back() = layer->inputs[1]->shape->back();
  Value* images = b.reshape(layer != nullptr ? layer->inputs[0] : run.source(),
                            b.integers({-1, rows_of(run.source()), sizes.back()}));
  Value* rows = b.reshape(b.gather(images, b.reshape(order, b.integers({-1})), 1), b.integers(sizes));
  b.replace(end, layer != nullptr ? add_in_place_of(b, *layer, layer->op, with_input(layer->inputs, 0, rows)) : rows);
}

}  // namespace

void gather_rows(Graph& graph) {
  if (graph.is_quantized) return;               // An integer layer reads no list.
  std::unordered_map<const Value*, bool> ends;  // And whether a Linear reads them.
  for (const Node* node : graph.nodes) {
    if (node->op.type == format::Op::Shape || !moved_inputs(node).empty()) continue;
    for (const Value* input : node->inputs) {
      if (input != nullptr && !moved_inputs(input->producer).empty())
        ends[input] |= node->op.type == format::Op::Linear && input == node->inputs[0];
    }
  }
  if (ends.empty()) return;
  rewrite(graph, [&](Builder& b, Node& node) {
    if (const auto end = ends.find(node.output()); end != ends.end()) fold_run(b, node.output(), end->second);
  });
}

}  // namespace pith::converter
