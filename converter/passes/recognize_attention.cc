#include "converter/passes/match.h"
#include "converter/passes/passes.h"

namespace pith::converter {
namespace {

bool is_private(const Value* value) { return value->readers == 1; }

// Steps back over products with a number, which it gathers into `scale`.
Value* unscaled(Value* value, float& scale) {
  while (is_private(value)) {
    const WithNumber product = with_number(value, BinaryKind::Mul);
    const WithNumber quotient = with_number(value, BinaryKind::Div);
    const float factor = product.value != nullptr ? product.number : 1 / quotient.number;
    if (!(std::abs(scale * factor) > 1e-4F && std::abs(scale * factor) < 1e4F)) break;
    scale *= factor;
    value = product.value != nullptr ? product.value : quotient.value;
  }
  return value;
}

Value* attention(Builder& b, Value* scores, Value* mask, Value* values) {
  float scale = 1;
  scores = unscaled(scores, scale);
  const Node* product = made_by(scores, format::Op::MatMul);
  if (product == nullptr || !is_private(scores)) return nullptr;
  Value* queries = unscaled(product->inputs[0], scale);
  if (queries->rank() < 2 || queries->shape->back() < 1) return nullptr;
  Value* keys = unscaled(product->inputs[1], scale);
  return b.add(format::AttentionT{{}, scale, product->op.AsMatMul()->transpose_b}, {queries, keys, values, mask});
}

void match_attention(Builder& b, Node& node) {
  if (node.op.type != format::Op::MatMul || node.op.AsMatMul()->transpose_b || node.output()->type != Element::kFloat32)
    return;
  const Node* softmax = made_by(node.inputs[0], format::Op::Softmax);
  if (softmax == nullptr || softmax->op.AsSoftmax()->logarithm || !is_private(node.inputs[0])) return;
  const int axis = softmax->op.AsSoftmax()->axis;
  Value* scores = softmax->inputs[0];
  if (axis != -1 && (axis < 0 || axis != scores->rank() - 1)) return;
  Value* result = attention(b, scores, nullptr, node.inputs[1]);
  const Node* sum = is_private(scores) ? made_by(scores, BinaryKind::Add) : nullptr;
  for (size_t side = 0; sum != nullptr && result == nullptr && side < 2; ++side)
    result = attention(b, sum->inputs[side], sum->inputs[1 - side], node.inputs[1]);
  if (result != nullptr) b.replace(node.output(), result);
}

}  // namespace

void recognize_attention(Graph& graph) { rewrite(graph, match_attention); }

}  // namespace pith::converter
