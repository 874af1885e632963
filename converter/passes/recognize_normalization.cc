#include "converter/passes/match.h"
#include "converter/passes/passes.h"

namespace pith::converter {
namespace {

// The x in mean(x) over the last axis, with that axis kept.
Value* averaged(const Value* mean) {
  const Reduced reduced = reduced_by(mean, format::ReduceKind::Mean);
  return reduced.axis == -1 ? reduced.value : nullptr;
}

// The epsilon in sqrt(mean(x * x) + epsilon), or NaN.
float epsilon_of(const Value* deviation, const Value* x) {
  const Node* root = made_by(deviation, UnaryKind::Sqrt);
  const WithNumber sum = with_number(root != nullptr ? root->inputs[0] : nullptr, BinaryKind::Add);
  const Node* square = made_by(averaged(sum.value), BinaryKind::Mul);
  return square != nullptr && square->inputs[0] == x && square->inputs[1] == x ? sum.number : NAN;
}

// The y in 1 / y.
Value* inverted(const Value* value) {
  if (const Node* node = made_by(value, UnaryKind::Reciprocal)) return node->inputs[0];
  const Node* node = made_by(value, BinaryKind::Div);
  const Value* one = node != nullptr ? node->inputs[0] : nullptr;
  const bool is_one = one != nullptr && one->constant && one->type == Element::kFloat32 && one->rank() == 0 &&
                      one->constant->as<float>()[0] == 1;
  return is_one ? node->inputs[1] : nullptr;
}

Value* as_normalize(Builder& b, const Node& node) {
  const BinaryKind kind = node.op.AsBinary()->kind;
  for (size_t i = 0; i < (kind == BinaryKind::Mul ? 2 : kind == BinaryKind::Div ? 1 : 0); ++i) {
    Value* spread = node.inputs[i];
    const float epsilon = epsilon_of(kind == BinaryKind::Div ? node.inputs[1] : inverted(node.inputs[1 - i]), spread);
    if (std::isnan(epsilon)) continue;
    const Node* difference = made_by(spread, BinaryKind::Sub);
    const bool centered = difference != nullptr && averaged(difference->inputs[1]) == difference->inputs[0];
    return b.add(format::NormalizeT{{}, epsilon, centered}, {centered ? difference->inputs[0] : spread});
  }
  return nullptr;
}

Value* with_scale_or_bias(Builder& b, const Node& node) {
  const BinaryKind kind = node.op.AsBinary()->kind;
  if (kind != BinaryKind::Mul && kind != BinaryKind::Add) return nullptr;
  const size_t slot = kind == BinaryKind::Mul ? 1 : 2;
  for (size_t i = 0; i < 2; ++i) {
    const Value* x = node.inputs[i];
    const Node* normalize = made_by(x, format::Op::Normalize);
    if (normalize == nullptr || x->readers != 1 || x->rank() < 1 || normalize->inputs.size() > slot) continue;
    const auto values = along_last_axis(node.inputs[1 - i], x, x->shape->back());
    if (!values) continue;
    return add_in_place_of(b, *normalize, normalize->op, with_input(normalize->inputs, slot, float_vector(b, *values)));
  }
  return nullptr;
}

}  // namespace

void recognize_normalization(Graph& graph) {
  rewrite(graph, [](Builder& b, Node& node) {
    if (node.op.type != format::Op::Binary) return;
    Value* fused = as_normalize(b, node);
    if (fused == nullptr) fused = with_scale_or_bias(b, node);
    if (fused != nullptr) b.replace(node.output(), fused);
  });
}

}  // namespace pith::converter
