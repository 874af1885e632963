#include "converter/ir/functions.h"
#include "converter/passes/match.h"
#include "converter/passes/passes.h"

namespace pith::converter {
namespace {

Node* sole_densify(const Value* value) { return value->readers == 1 ? made_by(value, format::Op::Densify) : nullptr; }

Value* with_transpose(Builder& b, const Node& transpose) {
  const Node* dense = sole_densify(transpose.inputs[0]);
  Permutation permutation = transpose.op.AsTranspose()->permutation;
  if (dense == nullptr || permutation.empty()) return nullptr;
  format::OpUnion op = dense->op;
  for (int32_t& axis : permutation) axis = dense->op.AsDensify()->permutation.at(axis);
  op.AsDensify()->permutation = permutation;
  return add_in_place_of(b, *dense, op, dense->inputs);
}

// What leaves zero as it is only has to be done to the active sites.
Value* on_active_sites(Builder& b, const Node& node) {
  const Node* view = node.inputs[0]->readers == 1 ? made_by(node.inputs[0], format::Op::Reshape) : nullptr;
  const Node* dense = sole_densify(view != nullptr ? view->inputs[0] : node.inputs[0]);
  if (dense == nullptr) return nullptr;
  Value* rows = add_in_place_of(b, node, node.op, {dense->inputs[0]});
  Value* result = add_in_place_of(b, *dense, dense->op, {rows, dense->inputs[1]});
  return view != nullptr ? add_in_place_of(b, *view, view->op, {result, view->inputs[1]}) : result;
}

}  // namespace

void fold_into_densify(Graph& graph) {
  rewrite(graph, [](Builder& b, Node& node) {
    Value* folded = nullptr;
    if (node.op.type == format::Op::Transpose) folded = with_transpose(b, node);
    const format::UnaryT* function = node.op.AsUnary();
    if (node.op.type == format::Op::Cast || (function != nullptr && properties_of(*function).keeps_zero))
      folded = on_active_sites(b, node);
    if (folded != nullptr) b.replace(node.output(), folded);
  });
}

}  // namespace pith::converter
