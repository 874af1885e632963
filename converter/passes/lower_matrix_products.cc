#include "converter/passes/match.h"
#include "converter/passes/passes.h"

namespace pith::converter {
namespace {

void lower_product(Builder& b, Node& node) {
  if (node.op.type != format::Op::MatMul) return;
  Value* right = node.inputs[1];
  const bool transposed = node.op.AsMatMul()->transpose_b;
  if (right->constant && right->rank() == 2 && right->type == Element::kFloat32) {
    b.replace(node.output(),
              b.add(format::LinearT{}, {node.inputs[0], transposed ? right : b.transpose(right, {1, 0})}));
    return;
  }
  // A transpose that keeps the innermost axis in place copies whole rows, or is no transpose at all.
  const Node* transpose = made_by(right, format::Op::Transpose);
  Permutation permutation = transpose != nullptr ? transpose->op.AsTranspose()->permutation : Permutation();
  const auto rank = static_cast<int>(permutation.size());
  if (rank < 2 || permutation[rank - 2] != rank - 1 || right->readers != 1) return;
  std::swap(permutation[rank - 2], permutation[rank - 1]);
  b.replace(node.output(), b.matmul(node.inputs[0], b.transpose(transpose->inputs[0], permutation), !transposed));
}

}  // namespace

void lower_matrix_products(Graph& graph) { rewrite(graph, lower_product); }

}  // namespace pith::converter
