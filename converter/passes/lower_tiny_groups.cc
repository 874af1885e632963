// A group with one or two outputs leaves most of a GEMM tile empty. Instead, a depthwise layer takes every channel
// through its filter for the group's first output, and each group's results are summed. Then the same for the next
// output. Joining neighbouring groups with zeros would be simpler, but would spread a NaN from one to the others.
#include <utility>

#include "converter/passes/match.h"
#include "converter/passes/passes.h"

namespace pith::converter {
namespace {

// Within these limits a 3x3 layer is 1.7 to 10 times as quick so, and a pointwise one no quicker (Zen 3).
bool has_tiny_groups(const Shape& weights, int64_t groups) {
  constexpr int64_t kMostOutputs = 3;
  constexpr int64_t kMostInputs = 8;
  constexpr int64_t kFewestChannels = 16;  // They fill the depthwise kernel's vectors.
  const int64_t inputs = weights.back();
  return weights[0] >= groups && weights[0] <= kMostOutputs * groups && inputs >= 2 && inputs <= kMostInputs &&
         groups * inputs >= kFewestChannels && std::in_range<int32_t>(groups * inputs) &&
         weights.count(1, weights.rank - 1) > 1;
}

void lower_groups(Builder& b, Node& node) {
  const format::ConvT* conv = node.op.AsConv();
  if (conv == nullptr || !node.inputs[1]->constant || node.inputs[1]->constant->is_narrow()) return;
  const Shape weights = *node.inputs[1]->shape;
  const int64_t groups = conv->groups;
  if (!has_tiny_groups(weights, groups)) return;

  const auto with_channels = [&](Value* x, const Integers& channels) {
    Integers sizes(weights.rank - 1, 0);
    sizes.insert(sizes.end(), channels.begin(), channels.end());
    return b.add(format::ReshapeT{}, {x, b.integers(sizes)});
  };
  const int64_t inputs = weights.back();
  format::OpUnion depthwise = node.op;
  depthwise.AsConv()->groups = static_cast<int32_t>(groups * inputs);
  depthwise.AsConv()->activation.reset();
  Integers sizes(weights.begin(), weights.end());
  sizes[0] = groups * inputs;
  sizes.back() = 1;
  Value* by_input = b.transpose(node.inputs[1], moving(weights.rank, weights.rank - 1, 1));
  std::vector<Value*> sums;
  for (int64_t output = 0, outputs = weights[0] / groups; output < outputs; ++output) {
    Value* filters = b.add(format::SliceT{}, {by_input, b.integers({output}), b.integers({kToTheEnd}), b.integers({0}),
                                              b.integers({outputs})});
    Value* products = b.add(depthwise, {node.inputs[0], b.reshape(filters, b.integers(sizes))}, 1)[0];
    sums.push_back(b.reduce(format::ReduceKind::Sum, with_channels(products, {groups, inputs}), b.integers({-1})));
  }
  Value* y = with_channels(b.concat(sums, -1), {weights[0]});
  for (Value* term : {node.input(2), node.input(3)}) y = term != nullptr ? b.binary(BinaryKind::Add, y, term) : y;
  const format::UnaryT* activation = activation_of(node.op);
  b.replace(node.output(), activation != nullptr ? b.add(*activation, {y}) : y);
}

}  // namespace

void lower_tiny_groups(Graph& graph) {
  if (!graph.is_quantized) rewrite(graph, lower_groups);
}

}  // namespace pith::converter
