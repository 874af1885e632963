// Exporters ask each layer's tensors for their sizes anew. Where the converter has tracked a small integer tensor to
// known numbers and numbered unknowns, this pass builds it again from the first tensor that was asked for each unknown.
// The layers' arithmetic then merges, so there is less to prepare, and a tensor whose shape was read can be fused away.
#include <map>

#include "converter/passes/match.h"
#include "converter/passes/passes.h"

namespace pith::converter {
namespace {

bool is_alive(const Value* value) {
  return value != nullptr && value->replacement == nullptr && (value->producer == nullptr || !value->producer->dead);
}

// PyTorch's expand() replaces each size of -1, which the size of a tensor never is.
Value* without_idle_choice(const Node& node) {
  const Node* test = node.op.type == format::Op::Select ? made_by(node.inputs[0], BinaryKind::Equal) : nullptr;
  Value* sizes = node.input(2);
  if (test == nullptr || test->inputs[0] != sizes || !sizes->elements || node.output()->shape != sizes->shape ||
      sizes->type != Element::kInt64 || !test->inputs[1]->constant)
    return nullptr;
  const auto is_size = [](int64_t x) { return x >= 0 || (runtime::is_unknown_code(x) && x != runtime::kAnyInteger); };
  const bool is_idle = std::ranges::all_of(sizes->elements->as<int64_t>(), is_size) &&
                       std::ranges::all_of(test->inputs[1]->constant->as<int64_t>(), [](int64_t x) { return x < 0; });
  return is_idle ? sizes : nullptr;
}

class SizeSharer {
 public:
  explicit SizeSharer(const Graph& graph) {
    for (Value* input : graph.inputs) offer(input);
  }

  void visit(Builder& b, const Node& node) {
    if (node.op.type == format::Op::Shape && offer(node.inputs[0])) return;
    if (node.outputs.size() != 1 || node.op.type == format::Op::Require) return;
    Value* shared = without_idle_choice(node);
    if (shared == nullptr) shared = rebuilt(b, *node.output());
    if (shared != nullptr) b.replace(node.output(), shared);
  }

 private:
  struct Source {
    Value* tensor = nullptr;
    int axis = 0;
  };

  // Whether it has an unknown that had no source yet.
  bool offer(Value* tensor) {
    bool is_new = false;
    for (int axis = 0; axis < tensor->rank(); ++axis) {
      const Dim size = (*tensor->shape)[axis];
      if (runtime::is_known(size) || is_alive(sources_[size].tensor)) continue;
      sources_[size] = {tensor, axis};
      is_new = true;
    }
    return is_new;
  }

  Value* rebuilt(Builder& b, const Value& value) {
    if (!value.elements || value.type != Element::kInt64 || value.rank() > 1) return nullptr;
    const auto elements = value.elements->as<int64_t>();
    const auto can_be_had = [&](int64_t x) { return !runtime::is_unknown_code(x) || is_alive(sources_[x].tensor); };
    if (std::ssize(elements) > runtime::kMaxRank || !std::ranges::all_of(elements, can_be_had)) return nullptr;
    return value.rank() == 0 ? scalar(b, elements[0]) : list(b, {elements.begin(), elements.end()});
  }

  Value* scalar(Builder& b, int64_t size) {
    Value*& known = scalars_[size];
    if (!is_alive(known)) known = b.gather(b.shape_of(sources_[size].tensor), b.integer(sources_[size].axis));
    return known;
  }

  Value* list(Builder& b, const Integers& sizes) {
    if (std::ranges::none_of(sizes, runtime::is_unknown_code)) return b.integers(sizes);
    Value*& known = lists_[sizes];
    if (is_alive(known)) return known;
    if (sizes.size() == 1) return known = b.size_of(sources_[sizes[0]].tensor, sources_[sizes[0]].axis);
    std::vector<Value*> parts;
    parts.reserve(sizes.size());
    for (const int64_t size : sizes) parts.push_back(list(b, {size}));
    return known = b.concat(parts);
  }

  std::map<Dim, Source> sources_;
  std::map<int64_t, Value*> scalars_;
  std::map<Integers, Value*> lists_;
};

}  // namespace

void share_sizes(Graph& graph) {
  SizeSharer sharer(graph);
  rewrite(graph, [&](Builder& b, Node& node) { sharer.visit(b, node); });
}

}  // namespace pith::converter
