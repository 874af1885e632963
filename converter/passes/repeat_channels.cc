#include <utility>

#include "converter/passes/match.h"
#include "converter/passes/passes.h"

namespace pith::converter {
namespace {

void repeat_input_of(Builder& b, Node& node) {
  constexpr int64_t kFillsATile = 8;
  const format::ConvT* layer = node.op.AsConv();
  if (layer == nullptr || layer->groups < 2 || !node.inputs[1]->constant) return;
  const Shape weights = *node.inputs[1]->shape;
  const int64_t copies = weights[0] / layer->groups;
  if (weights.back() != 1 || copies < 2 || copies >= kFillsATile || !std::in_range<int32_t>(weights[0])) return;

  Integers repeats(weights.rank + 1, 1);
  repeats.back() = copies;
  Integers sizes(weights.rank, 0);
  sizes.back() = weights[0];
  Value* x = b.add(format::TileT{}, {b.unsqueeze(node.inputs[0], {-1}), b.integers(repeats)});
  x = b.add(format::ReshapeT{}, {x, b.integers(sizes)});
  format::OpUnion depthwise = node.op;
  depthwise.AsConv()->groups = static_cast<int32_t>(weights[0]);
  b.replace(node.output(), add_in_place_of(b, node, depthwise, with_input(node.inputs, 0, x)));
}

}  // namespace

void repeat_channels(Graph& graph) { rewrite(graph, repeat_input_of); }

}  // namespace pith::converter
