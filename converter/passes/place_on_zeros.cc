// A pillar scatter is exported as a ScatterND into a canvas of zeros, then views and a transpose to channels-last. Each
// of those three would hold the whole map. Here they become one Place, whose Locate follows the elements through them.
#include "converter/passes/match.h"
#include "converter/passes/passes.h"

namespace pith::converter {
namespace {

bool is_all_zero(const Value* value) {
  if (const Node* expand = made_by(value, format::Op::Expand)) value = expand->inputs[0];
  return value->constant && !value->constant->is_narrow() &&
         std::ranges::all_of(value->constant->bytes(), [](std::byte byte) { return byte == std::byte{}; });
}

Value* add_place(Builder& b, const format::LocateT& where, Value* indices, Value* updates) {
  format::PlaceT place;
  for (const int32_t axis : where.permutation) place.shape.push_back(where.view[axis]);
  return b.add(place, {updates, b.add(where, {indices})});
}

Value* without_canvas(Builder& b, const Node& node) {
  const format::ScatterT* scatter = node.op.AsScatter();
  const Value* canvas = node.input(0);
  if (scatter == nullptr || scatter->indexing != format::Indexing::Tuples || scatter->axis != 0 ||
      scatter->kind != format::ScatterKind::Replace || !canvas->has_static_shape() ||
      canvas->shape->count() < int64_t{kLargeWeights} || !node.inputs[1]->shape || !is_all_zero(canvas))
    return nullptr;
  const Integers sizes(canvas->shape->begin(), canvas->shape->end());
  return add_place(b, {{}, sizes, sizes, moving(canvas->rank(), 0, 0)}, node.inputs[1], node.inputs[2]);
}

Value* with_layout(Builder& b, const Node& node) {
  const Node* place =
      node.input(0) != nullptr && node.inputs[0]->readers == 1 ? made_by(node.inputs[0], format::Op::Place) : nullptr;
  const Node* locate = place != nullptr ? made_by(place->inputs[1], format::Op::Locate) : nullptr;
  if (locate == nullptr || !node.output()->has_static_shape() || node.output()->rank() == 0) return nullptr;
  format::LocateT where = *locate->op.AsLocate();
  if (const format::TransposeT* transpose = node.op.AsTranspose();
      transpose != nullptr && !transpose->permutation.empty()) {
    const Permutation earlier = std::exchange(where.permutation, transpose->permutation);
    for (int32_t& axis : where.permutation) axis = earlier[axis];
  } else if (is_view(&node) && std::ranges::is_sorted(where.permutation)) {
    where.view.assign(node.output()->shape->begin(), node.output()->shape->end());
    where.permutation = moving(node.output()->rank(), 0, 0);
  } else {
    return nullptr;
  }
  b.set_origin(*place);
  return add_place(b, where, locate->inputs[0], place->inputs[0]);
}

}  // namespace

void place_on_zeros(Graph& graph) {
  rewrite(graph, [](Builder& b, Node& node) {
    Value* placed = node.op.type == format::Op::Scatter ? without_canvas(b, node) : with_layout(b, node);
    if (placed != nullptr) b.replace(node.output(), placed);
  });
}

}  // namespace pith::converter
