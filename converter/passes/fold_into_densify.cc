#include "converter/ir/functions.h"
#include "converter/passes/match.h"
#include "converter/passes/passes.h"

namespace pith::converter {
namespace {

Node* sole_densify(const Value* value) { return value->readers == 1 ? made_by(value, format::Op::Densify) : nullptr; }

// Transpose(Reshape(Densify)), where the Reshape only joins neighbouring axes, as it does the channels and the height.
Value* with_joined_axes(Builder& b, const Node& transpose) {
  const Value* joined = transpose.inputs[0];
  const Node* dense =
      joined->readers == 1 && is_view(joined->producer) ? sole_densify(joined->producer->inputs[0]) : nullptr;
  if (dense == nullptr || !joined->has_static_shape() || !dense->output()->has_static_shape() ||
      std::ssize(transpose.op.AsTranspose()->permutation) != joined->rank())
    return nullptr;
  const Shape& sizes = *dense->output()->shape;
  std::vector<Permutation> groups(joined->rank());
  int next = 0;
  for (int axis = 0; axis < joined->rank(); ++axis) {
    int64_t size = 1;
    for (; next < sizes.rank && (groups[axis].empty() || size < (*joined->shape)[axis] ||
                                 (sizes[next] == 1 && sizes.rank - next > joined->rank() - axis - 1));
         ++next) {
      size *= sizes[next];
      groups[axis].push_back(dense->op.AsDensify()->permutation[next]);
    }
    if (size != (*joined->shape)[axis]) return nullptr;
  }
  if (next != sizes.rank) return nullptr;
  format::OpUnion op = dense->op;
  Permutation& permutation = op.AsDensify()->permutation = {};
  for (const int32_t axis : transpose.op.AsTranspose()->permutation)
    permutation.insert(permutation.end(), groups[axis].begin(), groups[axis].end());
  const Shape& result = *transpose.output()->shape;
  return b.reshape(add_in_place_of(b, *dense, op, dense->inputs), b.integers({result.begin(), result.end()}));
}

Value* with_transpose(Builder& b, const Node& transpose) {
  const Node* dense = sole_densify(transpose.inputs[0]);
  Permutation permutation = transpose.op.AsTranspose()->permutation;
  if (dense == nullptr || permutation.empty()) return with_joined_axes(b, transpose);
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
