#include "converter/passes/match.h"
#include "converter/passes/passes.h"

namespace pith::converter {
namespace {

void lower_upsampling(Builder& b, Node& node) {
  constexpr int64_t kWidest = 31;  // Outputs. More fill the tiles of each phase well enough.
  constexpr int64_t kLongestStride = 8;
  const format::ConvTransposeT* layer = node.op.AsConvTranspose();
  if (layer == nullptr || layer->groups != 1 || !layer->output_size.empty() || !node.inputs[1]->constant ||
      node.inputs[1]->rank() != 4 || node.inputs[0]->rank() != 4)
    return;
  const Shape weights = *node.inputs[1]->shape;
  const format::WindowT& window = *layer->window;
  const auto are_all = [](const std::vector<int32_t>& list, int32_t value) {
    return std::ranges::count(list, value) == std::ssize(list);
  };
  if (weights[0] > kWidest || weights.count() == 0 || std::max(weights[1], weights[2]) > kLongestStride ||
      !std::ranges::equal(window.strides, weights.slice(1, 3)) || !are_all(window.dilations, 1) ||
      !are_all(window.pads, 0) || !are_all(layer->output_padding, 0))
    return;

  const int64_t taps = weights[1] * weights[2];
  format::ConvT product;
  product.window = std::make_unique<format::WindowT>();
  if (layer->activation) product.activation = std::make_unique<format::UnaryT>(*layer->activation);
  Value* x = node.inputs[0];
  Value* rows = b.reshape(b.transpose(node.inputs[1], {1, 2, 0, 3}), b.integers({taps * weights[0], 1, 1, weights[3]}));
  Value* bias = node.input(2) != nullptr ? b.add(format::TileT{}, {node.inputs[2], b.integers({taps})}) : nullptr;
  Value* pixels = b.slice(b.shape_of(x), 0, 0, 3);
  Value* blocks = b.reshape(b.add(std::move(product), {x, rows, bias}),
                            b.concat({pixels, b.integers({weights[1], weights[2], weights[0]})}));
  Value* sizes =
      b.concat({b.binary(BinaryKind::Mul, pixels, b.integers({1, weights[1], weights[2]})), b.integers({weights[0]})});
  b.replace(node.output(), b.reshape(b.transpose(blocks, {0, 1, 3, 2, 4, 5}), sizes));
}

}  // namespace

void lower_narrow_upsampling(Graph& graph) { rewrite(graph, lower_upsampling); }

}  // namespace pith::converter
