#include "converter/passes/match.h"
#include "converter/passes/passes.h"

namespace pith::converter {
namespace {

// Of a list with an entry for each of two axes, or with two as the pads have, those of the first axis.
void keep_first_axis(std::vector<int32_t>& list) {
  std::vector<int32_t> kept;
  for (size_t i = 0; i < list.size(); i += 2) kept.push_back(list[i]);
  list = kept;
}

void lower_tall(Builder& b, Node& node) {
  const format::ConvT* conv = node.op.AsConv();
  if (conv == nullptr || !node.inputs[1]->constant || node.inputs[1]->rank() != 4 || node.inputs[0]->rank() != 4)
    return;
  const Shape x = *node.inputs[0]->shape;
  const Shape weights = *node.inputs[1]->shape;
  const format::WindowT& window = *conv->window;
  const bool is_padded = window.padding == format::Padding::Explicit
                             ? !window.pads.empty() && (window.pads[1] != 0 || window.pads[3] != 0)
                             : x[2] != 1;
  if (weights[1] < 2 || weights[1] == x[1] || weights.count() == 0 || weights[2] != x[2] || is_padded ||
      (*node.output()->shape)[2] != 1 || (x[2] > 1 && conv->groups > 1) || x[3] != weights[3] * conv->groups ||
      are_large_and_shared(node.inputs[1]))
    return;
  std::vector<Value*> inputs = node.inputs;
  inputs[1] = b.reshape(inputs[1], b.integers({weights[0], weights[1], weights[2] * weights[3]}));
  if (!inputs[1]->constant || inputs[1]->constant->is_narrow() != node.inputs[1]->constant->is_narrow()) return;
  inputs[0] = b.add(format::ReshapeT{}, {inputs[0], b.integers({0, 0, x[2] * x[3]})});
  if (node.input(3) != nullptr) inputs[3] = b.squeeze(inputs[3], {2});
  format::OpUnion op = node.op;
  format::WindowT& line = *op.AsConv()->window;
  for (std::vector<int32_t>* list : {&line.strides, &line.dilations, &line.pads}) keep_first_axis(*list);
  b.replace(node.output(), b.unsqueeze(b.add(std::move(op), inputs, 1)[0], {2}));
}

}  // namespace

void lower_tall_convolutions(Graph& graph) {
  if (!graph.is_quantized) rewrite(graph, lower_tall);
}

}  // namespace pith::converter
