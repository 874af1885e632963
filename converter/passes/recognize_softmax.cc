#include "converter/passes/match.h"
#include "converter/passes/passes.h"

namespace pith::converter {
namespace {

// With shifted = x - max(x), softmax is exp(shifted) / sum(exp(shifted)), and its logarithm shifted -
// log(sum(exp(shifted))).
void match_softmax(Builder& b, Node& node) {
  const bool logarithm = made_by(node.output(), BinaryKind::Sub) != nullptr;
  if (!logarithm && made_by(node.output(), BinaryKind::Div) == nullptr) return;
  const Reduced sum =
      reduced_by(logarithm ? input_of(node.inputs[1], UnaryKind::Log) : node.inputs[1], format::ReduceKind::Sum);
  const Node* shift = made_by(input_of(sum.value, UnaryKind::Exp), BinaryKind::Sub);
  if (shift == nullptr || node.inputs[0] != (logarithm ? shift->output() : sum.value)) return;
  const Reduced top = reduced_by(shift->inputs[1], format::ReduceKind::Max);
  if (top.value == shift->inputs[0] && top.axis == sum.axis)
    b.replace(node.output(), b.add(format::SoftmaxT{{}, sum.axis, logarithm}, {top.value}));
}

}  // namespace

void recognize_softmax(Graph& graph) { rewrite(graph, match_softmax); }

}  // namespace pith::converter
