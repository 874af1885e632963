// With a kernel of m strides, frame f of the output is the sum over j < m of input f - j times the kernel's j-th
// stride. That is a convolution of m taps with an output for each place in a frame, and channels-last frames are the
// signal as they lie.
#include <utility>

#include "converter/passes/match.h"
#include "converter/passes/passes.h"

namespace pith::converter {
namespace {

constexpr int64_t kFillsAPanel = 16;  // Outputs. With more, a product for each phase is as quick.

void lower_layer(Builder& b, Node& node) {
  const format::ConvTransposeT* layer = node.op.AsConvTranspose();
  if (layer == nullptr || !node.inputs[1]->constant || node.inputs[1]->rank() != 3 || node.inputs[0]->rank() != 3)
    return;
  const format::WindowT& window = *layer->window;
  const auto entry = [](const std::vector<int32_t>& list, size_t i, int32_t usual) {
    return i < list.size() ? list[i] : usual;
  };
  const Shape shape = *node.inputs[1]->shape;
  const int64_t stride = entry(window.strides, 0, 1);
  const int64_t before = entry(window.pads, 0, 0);
  const int64_t after = entry(window.pads, 1, 0) - int64_t{entry(layer->output_padding, 0, 0)};
  if (layer->groups != 1 || entry(window.dilations, 0, 1) != 1 || window.padding != format::Padding::Explicit ||
      !layer->output_size.empty() || before < 0 || after < 0 || stride < 2 || shape[1] % stride != 0 ||
      shape[0] >= kFillsAPanel || shape.count() == 0 || !std::in_range<int32_t>(shape[1]))
    return;

  const int64_t taps = shape[1] / stride;
  Value* weights = b.reversed(b.reshape(node.inputs[1], b.integers({shape[0], taps, stride, shape[2]})), 1);
  weights = b.reshape(b.transpose(weights, {2, 0, 1, 3}), b.integers({stride * shape[0], taps, shape[2]}));
  Value* bias = node.input(2) != nullptr ? b.add(format::TileT{}, {node.inputs[2], b.integers({stride})}) : nullptr;
  format::ConvT frames;
  frames.window = std::make_unique<format::WindowT>();
  frames.window->pads.assign(2, static_cast<int32_t>(taps - 1));
  if (layer->activation) frames.activation = std::make_unique<format::UnaryT>(*layer->activation);
  Value* framed = b.add(std::move(frames), {node.inputs[0], weights, bias});
  Value* length = b.binary(BinaryKind::Mul, b.size_of(framed, 1), b.integers({stride}));
  Value* signal = b.reshape(framed, b.concat({b.size_of(framed, 0), length, b.integers({shape[0]})}));
  b.replace(node.output(), before + after > 0 ? b.slice(signal, 1, before, after > 0 ? -after : kToTheEnd) : signal);
}

}  // namespace

void lower_overlap_add(Graph& graph) { rewrite(graph, lower_layer); }

}  // namespace pith::converter
