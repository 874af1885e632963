#include "converter/passes/match.h"
#include "converter/passes/passes.h"

namespace pith::converter {
namespace {

bool follows_convolution(const Value* value, int depth = 0) {
  constexpr int kDeepest = 4;
  using enum format::Op;
  const Node* node = value != nullptr ? value->producer : nullptr;
  if (node == nullptr || depth == kDeepest) return false;
  if (node->op.type == Conv || node->op.type == ConvTranspose) return true;
  const bool keeps_layout =
      node->op.type == Unary || node->op.type == Binary || node->op.type == Pad || node->op.type == Concat;
  return keeps_layout &&
         std::ranges::any_of(node->inputs, [&](const Value* input) { return follows_convolution(input, depth + 1); });
}

}  // namespace

void normalize_channels_last(Graph& graph) {
  const Permutation swap = {0, 2, 1};
  bool changed = false;
  rewrite(graph, [&](Builder& b, Node& node) {
    const format::NormalizeT* how = node.op.AsNormalize();
    const Node* transpose =
        how != nullptr && node.inputs.size() == 1 ? made_by(node.inputs[0], format::Op::Transpose) : nullptr;
    if (transpose == nullptr || transpose->op.AsTranspose()->permutation != swap ||
        !follows_convolution(transpose->inputs[0]))
      return;
    Value* time = b.integers({1});
    Value* x = transpose->inputs[0];
    if (how->centered) x = b.binary(BinaryKind::Sub, x, b.reduce(format::ReduceKind::Mean, x, time));
    Value* variance = b.reduce(format::ReduceKind::Mean, b.binary(BinaryKind::Mul, x, x), time);
    Value* deviation = b.unary(UnaryKind::Sqrt, b.binary(BinaryKind::Add, variance, b.scalar(how->epsilon)));
    b.replace(node.output(),
              b.transpose(b.binary(BinaryKind::Mul, x, b.unary(UnaryKind::Reciprocal, deviation)), swap));
    changed = true;
  });
  if (changed) sink_transposes(graph);
}

}  // namespace pith::converter
