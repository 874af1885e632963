#include "converter/passes/match.h"
#include "converter/passes/passes.h"

namespace pith::converter {
namespace {

bool keeps_shape(const Node& node) { return node.output()->shape && node.output()->shape == node.inputs[0]->shape; }

// Whether every value of the first type is one of the second.
bool holds_exactly(Element narrow, Element wide) {
  if (narrow == Element::kBool) return true;
  if (wide == Element::kFloat64) return runtime::element_size(narrow) < 8;
  if (wide == Element::kFloat32) return runtime::element_size(narrow) < 4;
  const bool is_integer = narrow != Element::kFloat16 && narrow != Element::kBfloat16 && narrow != Element::kFloat32;
  return is_integer && (wide == Element::kInt32 || wide == Element::kInt64) &&
         runtime::element_size(narrow) < runtime::element_size(wide);
}

Value* simplify_cast(Builder& b, const Node& node) {
  const Node* earlier = made_by(node.inputs[0], format::Op::Cast);
  if (earlier == nullptr || !holds_exactly(earlier->inputs[0]->type, node.inputs[0]->type)) return nullptr;
  return b.cast(earlier->inputs[0], node.output()->type);
}

// A Reshape to the result's shape, if at most one of its sizes is unknown.
Value* view_as_result(Builder& b, Value* source, const Value& result) {
  if (!result.shape) return nullptr;
  if (source->shape == result.shape) return source;
  Integers sizes;
  for (const Dim size : *result.shape) sizes.push_back(std::max<Dim>(size, -1));
  const auto unknowns = std::ranges::count(sizes, -1);
  return unknowns == 0 || (unknowns == 1 && std::ranges::count(sizes, 0) == 0) ? b.reshape(source, b.integers(sizes))
                                                                               : nullptr;
}

Value* simplify_view(Builder& b, const Node& node) {
  if (keeps_shape(node)) return node.inputs[0];
  // With an unknown size, a shorter chain could accept inputs that the longer one refuses.
  const bool chained = is_view(node.inputs[0]->producer) && node.output()->has_static_shape();
  return chained ? view_as_result(b, node.inputs[0]->producer->inputs[0], *node.output()) : nullptr;
}

// Spells out the axes of a plain reversal, for the passes that follow.
Value* simplify_transpose(Builder& b, const Node& node) {
  Value* x = node.inputs[0];
  Permutation permutation = node.op.AsTranspose()->permutation;
  if (!permutation.empty() || !x->shape) return nullptr;
  for (int axis = x->rank(); axis-- > 0;) permutation.push_back(axis);
  return b.transpose(x, permutation);
}

bool all_equal(const Value* list, int64_t expected) {
  return list == nullptr || (list->constant && std::ranges::all_of(list->constant->as<int64_t>(),
                                                                   [&](int64_t x) { return x == expected; }));
}

// Only the constant mode reads its value. Without it, the other modes work on any type.
Value* simplify_pad(Builder& b, const Node& node) {
  if (all_equal(node.inputs[1], 0)) return node.inputs[0];
  const bool has_idle_value = node.op.AsPad()->mode != format::PadMode::Constant && node.input(2) != nullptr;
  return has_idle_value ? add_in_place_of(b, node, node.op, with_input(node.inputs, 2, nullptr)) : nullptr;
}

// An operand needs no Expand to the other's shape, as in `x * gate.expand_as(x)`.
Value* simplify_binary(Builder& b, const Node& node) {
  for (size_t side = 0; side < 2; ++side) {
    const Node* expand = made_by(node.inputs[side], format::Op::Expand);
    if (expand != nullptr && expand->output()->shape && expand->output()->shape == node.inputs[1 - side]->shape)
      return b.add(node.op, with_input(node.inputs, side, expand->inputs[0]), 1)[0];
  }
  return scaled_by(node.output(), 1);
}

Value* simplified(Builder& b, const Node& node) {
  if (is_view(&node)) return simplify_view(b, node);
  Value* x = node.input(0);
  switch (node.op.type) {
    case format::Op::Cast: return simplify_cast(b, node);
    case format::Op::Transpose: return simplify_transpose(b, node);
    case format::Op::Require: return node.inputs[1]->constant && node.inputs[0]->shape ? x : nullptr;
    case format::Op::Concat: return node.inputs.size() == 1 ? x : nullptr;
    case format::Op::Pad: return simplify_pad(b, node);
    case format::Op::Slice: return keeps_shape(node) && all_equal(node.input(4), 1) ? x : nullptr;
    case format::Op::Expand:
    case format::Op::Tile: return keeps_shape(node) ? x : nullptr;
    case format::Op::Binary: return simplify_binary(b, node);
    default: return nullptr;
  }
}

}  // namespace

void simplify(Graph& graph) {
  rewrite(graph, [](Builder& b, Node& node) {
    if (Value* simpler = simplified(b, node)) b.replace(node.output(), simpler);
  });
}

void view_trivial_transposes(Graph& graph) {
  rewrite(graph, [](Builder& b, Node& node) {
    if (node.op.type != format::Op::Transpose) return;
    Value* x = node.inputs[0];
    Permutation moved = node.op.AsTranspose()->permutation;
    if (!x->shape || std::ssize(moved) != x->rank()) return;
    std::erase_if(moved, [&](int axis) { return (*x->shape)[axis] == 1; });
    Value* view = std::ranges::is_sorted(moved) ? view_as_result(b, x, *node.output()) : nullptr;
    if (view != nullptr) b.replace(node.output(), view);
  });
}

}  // namespace pith::converter
