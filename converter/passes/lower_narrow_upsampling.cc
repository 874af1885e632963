#include <unordered_map>

#include "converter/passes/match.h"
#include "converter/passes/passes.h"

namespace pith::converter {
namespace {

// A result before its shuffle: each pixel has the channels of a block of the larger picture.
struct Blocks {
  Value* value;
  Integers sizes;  // The height and the width of a block, for each layer so far.
};

// A second layer works on the first one's blocks, as groups, so that only its own result is shuffled.
void lower_upsampling(Builder& b, Node& node, std::unordered_map<const Value*, Blocks>& lowered) {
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
  Value* rows = b.reshape(b.transpose(node.inputs[1], {1, 2, 0, 3}), b.integers({taps * weights[0], 1, 1, weights[3]}));
  const auto earlier = lowered.find(node.inputs[0]);
  const bool follows = earlier != lowered.end() && node.inputs[0]->readers == 1;
  Blocks blocks = follows ? earlier->second : Blocks{node.inputs[0]};
  if (follows) {
    product.groups = static_cast<int32_t>(blocks.sizes[0] * blocks.sizes[1]);
    rows = b.concat(std::vector(product.groups, rows));
  }
  Value* bias = node.input(2) != nullptr ? b.add(format::TileT{}, {node.inputs[2], b.integers({product.groups * taps})})
                                         : nullptr;
  blocks.value = b.add(std::move(product), {blocks.value, rows, bias});
  blocks.sizes.insert(blocks.sizes.end(), {weights[1], weights[2]});

  Value* pixels = b.slice(b.shape_of(blocks.value), 0, 0, 3);
  Value* channels = b.integers({weights[0]});
  Value* spread = b.transpose(b.reshape(blocks.value, b.concat({pixels, b.integers(blocks.sizes), channels})),
                              follows ? Permutation{0, 1, 3, 5, 2, 4, 6, 7} : Permutation{0, 1, 3, 2, 4, 5});
  Integers factors = {1, 1, 1};
  for (size_t i = 0; i < blocks.sizes.size(); ++i) factors[1 + i % 2] *= blocks.sizes[i];
  Value* result = b.reshape(spread, b.concat({b.binary(BinaryKind::Mul, pixels, b.integers(factors)), channels}));
  b.replace(node.output(), result);
  if (!follows) lowered[result] = blocks;  // A third would need more axes than a tensor has.
}

}  // namespace

void lower_narrow_upsampling(Graph& graph) {
  std::unordered_map<const Value*, Blocks> lowered;
  rewrite(graph, [&](Builder& b, Node& node) { lower_upsampling(b, node, lowered); });
}

}  // namespace pith::converter
