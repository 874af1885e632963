#include <numeric>

#include "converter/passes/match.h"
#include "converter/passes/passes.h"

namespace pith::converter {
namespace {

// The bools that became 0 and 1: by a Cast, a Select, or as OneHot picks from its two values.
Value* as_condition(const Value* value) {
  const auto is_list = [](const Value* list, const std::vector<float>& numbers) {
    return list->constant && list->rank() <= 1 && std::ranges::equal(list->constant->as<float>(), numbers);
  };
  const Node* gather = made_by(value, format::Op::Gather);
  if (gather != nullptr && gather->op.AsGather()->indexing == format::Indexing::Slices &&
      is_list(gather->inputs[0], {0, 1}))
    value = gather->inputs[1];
  const Node* select = made_by(value, format::Op::Select);
  if (select != nullptr && value->type == Element::kFloat32 && is_list(select->inputs[1], {1}) &&
      is_list(select->inputs[2], {0}))
    return select->inputs[0];
  const Node* cast = made_by(value, format::Op::Cast);
  return cast != nullptr && cast->inputs[0]->type == Element::kBool ? cast->inputs[0] : nullptr;
}

bool counts_to(const Value* value, int64_t count, int most_rank) {
  if (!value->constant || value->rank() < 1 || value->rank() > most_rank || value->shape->count() != count ||
      value->shape->back() != count || (value->type != Element::kInt32 && value->type != Element::kInt64))
    return false;
  Integers steps(count);
  std::iota(steps.begin(), steps.end(), 0);
  return std::ranges::equal(converted(*value->constant, Element::kInt64).as<int64_t>(), steps);
}

void gather_weights(Builder& b, Node& node) {
  if (node.op.type != format::Op::Linear || !node.inputs[1]->constant || node.inputs.size() > 2 ||
      activation_of(node.op) != nullptr)
    return;
  const Node* equal = made_by(as_condition(node.inputs[0]), BinaryKind::Equal);
  const Shape weights = *node.inputs[1]->shape;
  for (size_t side = 0; equal != nullptr && side < 2; ++side) {
    Value* chosen = equal->inputs[side];
    if (chosen->rank() < 1 || chosen->shape->back() != 1 ||
        !counts_to(equal->inputs[1 - side], weights[1], chosen->rank()))
      continue;
    // A zero times an infinite weight would have been NaN.
    if (!std::ranges::all_of(node.inputs[1]->constant->widened().as<float>(), [](float x) { return std::isfinite(x); }))
      return;
    // A number that is out of range has no one, and gets a row of zeros.
    Value* rows = b.transpose(node.inputs[1], {1, 0});
    Value* index = b.cast(b.squeeze(chosen, {-1}), Element::kInt64);
    Value* inside =
        b.binary(BinaryKind::Min, b.binary(BinaryKind::Max, index, b.integer(0)), b.integer(weights[1] - 1));
    Value* is_inside = b.unsqueeze(b.binary(BinaryKind::Equal, index, inside), {-1});
    return b.replace(node.output(), b.select(is_inside, b.gather(rows, inside), b.scalar(0)));
  }
}

}  // namespace

void gather_one_hots(Graph& graph) { rewrite(graph, gather_weights); }

}  // namespace pith::converter
