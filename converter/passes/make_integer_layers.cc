#include <numeric>

#include "converter/ir/narrow.h"
#include "converter/passes/integers.h"
#include "converter/passes/passes.h"

namespace pith::converter {
namespace {

using format::Op;

enum Input : size_t { kX, kWeights, kBias, kWeightScales, kWeightZeros, kScale, kZero };

bool has_gaps(const format::ConvTransposeT& layer, const Shape& weights) {
  const format::WindowT& window = *layer.window;
  for (int i = 0; i < std::ssize(window.strides) && i + 2 < weights.rank; ++i) {
    const int32_t dilation = i < std::ssize(window.dilations) ? window.dilations[i] : 1;
    if (weights[i + 1] < window.strides[i] || std::gcd(window.strides[i], dilation) != 1) return true;
  }
  return false;
}

std::string obstacle(const Node& node) {
  if (node.op.type == Op::SparseConv) return "sparse convolution has no integer kernel";
  if (!node.inputs[1]->constant) return "its weights are not constant";
  if (dequantizer_of(node.inputs[0]) == nullptr) return "its input is not 8-bit with one scale";
  if (node.op.type == Op::ConvTranspose && has_gaps(*node.op.AsConvTranspose(), *node.inputs[1]->shape))
    return "its taps leave gaps between them";
  return "";
}

void convert_layer(Builder& b, Node& node) {
  if (node.float_reason = obstacle(node); !node.float_reason.empty()) return;
  const std::optional<IntegerWeights> weights = integer_weights(*node.inputs[1]->constant);
  if (!weights) {
    node.float_reason = "its weights are not 8-bit with a scale for each output";
    return;
  }
  format::OpUnion inner = node.op;
  Value* residual = node.input(3);
  const std::unique_ptr<format::UnaryT> last = residual != nullptr ? std::move(*activation_slot(inner)) : nullptr;
  format::IntegerLayerT layer;
  if (inner.AsConv() != nullptr) layer.conv = std::make_unique<format::ConvT>(*inner.AsConv());
  if (inner.AsConvTranspose() != nullptr)
    layer.conv_transpose = std::make_unique<format::ConvTransposeT>(*inner.AsConvTranspose());
  if (inner.AsLinear() != nullptr) layer.linear = std::make_unique<format::LinearT>(*inner.AsLinear());
  const Node& source = *dequantizer_of(node.inputs[0]);
  Value* x = source.inputs[0];
  const std::vector<int8_t>& zero_points = weights->zero_points;
  Value* zeros = zero_points.empty()
                     ? nullptr
                     : b.constant(Array::of<int8_t>(Element::kInt8, {std::ssize(zero_points)}, zero_points));
  b.set_origin(node);
  Value* result =
      b.add(std::move(layer), {x, b.constant(weights->values), node.input(2), float_vector(b, weights->scales), zeros,
                               source.inputs[1], source.inputs[2]});
  if (residual != nullptr) result = b.binary(BinaryKind::Add, result, residual);
  b.replace(node.output(), last ? b.add(*last, {result}) : result);
}

// The rest gathers what dynamic quantization spells out after the plain sums: a cast, the scales, the bias, an
// activation.
const Node* open_integer_layer(const Value* value, Element type) {
  const Node* layer = open_layer(value, true);
  return layer != nullptr && value->type == type && layer->inputs[kWeights]->has_static_shape() ? layer : nullptr;
}

Value* with_scales(Builder& b, const Node& layer, Value* factor) {
  if (layer.input(kBias) != nullptr) return nullptr;
  const Value* result = layer.output();
  std::vector<Value*> factors = {factor};
  if (const Node* product = made_by(factor, BinaryKind::Mul)) factors = product->inputs;
  std::vector<Value*> inputs = layer.inputs;
  for (Value* part : factors) {
    const auto scales = along_last_axis(part, result, (*layer.inputs[kWeights]->shape)[0]);
    const size_t slot = scales ? kWeightScales : kScale;
    if ((!scales && !is_one_number(part, result)) || (slot < inputs.size() && inputs[slot] != nullptr)) return nullptr;
    inputs = with_input(inputs, slot, scales ? float_vector(b, *scales) : part);
  }
  return add_in_place_of(b, layer, layer.op, inputs);
}

Value* absorbed(Builder& b, const Node& node, size_t side) {
  const bool is_cast = node.op.type == Op::Cast && node.output()->type == Element::kFloat32;
  const Node* layer = open_integer_layer(node.inputs[side], is_cast ? Element::kInt32 : Element::kFloat32);
  if (layer == nullptr) return nullptr;
  format::OpUnion op = layer->op;
  if (is_cast) op.AsIntegerLayer()->to = nullptr;
  if (node.op.type == Op::Unary) *activation_slot(op) = std::make_unique<format::UnaryT>(*node.op.AsUnary());
  if (is_cast || node.op.type == Op::Unary) return add_in_place_of(b, *layer, op, layer->inputs);
  if (made_by(node.output(), BinaryKind::Mul) != nullptr) return with_scales(b, *layer, node.inputs[1 - side]);
  if (made_by(node.output(), BinaryKind::Add) == nullptr || layer->input(kBias) != nullptr) return nullptr;
  const auto bias = along_last_axis(node.inputs[1 - side], layer->output(), (*layer->inputs[kWeights]->shape)[0]);
  return bias ? add_in_place_of(b, *layer, op, with_input(layer->inputs, kBias, float_vector(b, *bias))) : nullptr;
}

void make_integer_layer(Builder& b, Node& node) {
  const Op type = node.op.type;
  if (type == Op::Attention) node.float_reason = "its scores are not quantized";
  if (type == Op::Recurrent) node.float_reason = "recurrent cells have no integer kernel";
  if (is_layer(node.op) && type != Op::IntegerLayer) convert_layer(b, node);
  for (size_t side = 0;
       (type == Op::Cast || type == Op::Unary || type == Op::Binary) && side < node.inputs.size() && !node.dead;
       ++side) {
    if (Value* layer = absorbed(b, node, side)) b.replace(node.output(), layer);
  }
}

}  // namespace

void make_integer_layers(Graph& graph) {
  if (graph.is_quantized) rewrite(graph, make_integer_layer);
}

}  // namespace pith::converter
