#include "converter/calibrate/quantize.h"

#include "converter/ir/control.h"
#include "converter/passes/match.h"
#include "converter/write/rounding.h"

namespace pith::converter {
namespace {

Value* through_quantizer(Builder& b, Value* x, const Quantizer& quantizer) {
  b.graph().is_quantized = true;
  Value* scale = b.scalar(quantizer.scale);
  Value* zero_point = b.scalar(quantizer.zero_point, Element::kUint8);
  Value* levels = b.add(format::QuantizeT{}, {x, scale, zero_point});
  return b.add(format::DequantizeT{}, {levels, scale, zero_point});
}

std::vector<Value*> with_parameters(Builder& b, const Node& layer, std::vector<Value*> inputs, const Recipe& recipe) {
  inputs[1] = b.constant(recipe.weights.at(&layer));
  return with_input(std::move(inputs), 2, b.constant(recipe.biases.at(&layer)));
}

// Of a layer's taps, the share that an output has.
double share_of_taps(const Node& layer) {
  if (layer.op.type == format::Op::SparseConv) return 0;  // Few, and it depends on the scan.
  double share = 1;
  if (const format::ConvTransposeT* transposed = layer.op.AsConvTranspose()) {
    for (const int32_t stride : transposed->window->strides) share /= stride;
  }
  return share;
}

// The tensors that are rounded only because a layer gives them as integers, and that no other layer reads so.
std::unordered_set<const Value*> rounded_for_light_ops(const Graph& graph, const Placement& placement) {
  std::unordered_set<const Value*> values;
  for (const Node* node : graph.nodes) {
    for (size_t slot = 0; slot < node->inputs.size() && !is_layer(node->op) && !only_moves(*node); ++slot) {
      if (placement.reads_quantized(*node, slot)) values.insert(node->inputs[slot]);
    }
  }
  return values;
}

}  // namespace

Array quantized_weights(const Node& layer) {
  const Array floats = layer.inputs[1]->constant->widened();
  const Shape& shape = floats.shape();
  Narrow narrow = rounded_to_int8(floats.viewed_as({shape[0], shape.stride(0)}));
  narrow.values = narrow.values.viewed_as(shape);
  narrow.block = shape;
  narrow.block[0] = 1;
  return Array(std::move(narrow));
}

Array corrected_bias(const Node& layer, const Array& weights, const ChannelMeans& exact, const ChannelMeans& rounded) {
  const LayerChannels channels(layer);
  const Array before = layer.inputs[1]->constant->widened();
  const Array after = weights.widened();
  std::vector<double> exact_means(channels.count());
  std::vector<double> rounded_means(channels.count());
  for (size_t c = 0; c < exact_means.size(); ++c)
    std::tie(exact_means[c], rounded_means[c]) = std::pair(exact[c], rounded[c]);
  std::vector<double> shifts(channels.rows);
  channels.for_each([&, from = before.as<float>(), to = after.as<float>()](int64_t i, int64_t row, int64_t c) {
    shifts[row] += from[i] * exact_means[c] - to[i] * rounded_means[c];
  });
  const double share = share_of_taps(layer);
  Array bias(Element::kFloat32, {channels.rows});
  for (int64_t row = 0; row < channels.rows; ++row) {
    const float old = layer.input(2) != nullptr ? layer.inputs[2]->constant->as<float>()[row] : 0;
    bias.as<float>()[row] = static_cast<float>(old + share * shifts[row]);
  }
  return bias;
}

void add_quantized(ModelCopy& copy, const Graph& original, const Placement& placement, const Recipe& recipe) {
  Builder& b = copy.builder();
  std::unordered_map<const Value*, Value*> rounded;
  const auto round = [&](const Value* value) {
    if (const auto range = placement.range_of.find(value); range != placement.range_of.end())
      rounded[value] = through_quantizer(b, copy.of(value), recipe.quantizers.at(range->second));
  };
  for (const Node* node : original.nodes) {
    std::vector<Value*> inputs = copy.of(node->inputs);
    for (size_t slot = 0; slot < inputs.size(); ++slot) {
      if (!placement.reads_quantized(*node, slot)) continue;
      const Value* operand = node->inputs[slot];
      b.set_origin(operand->producer != nullptr ? *operand->producer : *node);
      if (!rounded.contains(operand)) round(operand);
      inputs[slot] = rounded.at(operand);
    }
    const bool is_integer_layer = is_layer(node->op) && placement.integer_nodes.contains(node);
    copy.copy(*node, is_integer_layer ? with_parameters(b, *node, inputs, recipe) : inputs);
  }
}

void add_switched(ModelCopy& copy, const Graph& original, std::span<Node* const> layers, const Recipe& recipe) {
  const Placement placement(original, {layers.begin(), layers.end()});
  const std::unordered_set<const Value*> rounded_outputs = rounded_for_light_ops(original, placement);
  const auto round = [&](Builder& b, Value* x, const Value* tensor) {
    return through_quantizer(b, x, recipe.quantizers.at(placement.range_of.at(tensor)));
  };
  const auto add_integer = [&](Builder& b, const Node& layer, std::vector<Value*> inputs) {
    inputs[0] = round(b, inputs[0], layer.inputs[0]);
    Value* result = add_like(b, layer, with_parameters(b, layer, inputs, recipe))[0];
    return rounded_outputs.contains(layer.output()) ? round(b, result, layer.output()) : result;
  };

  Builder& b = copy.builder();
  Value* chosen = copy.add_input("quantized layer", Element::kInt64, {});
  size_t next = 0;
  for (const Node* node : original.nodes) {
    const std::vector<Value*> inputs = copy.of(node->inputs);
    if (next == layers.size() || node != layers[next]) {
      copy.copy(*node, inputs);
      continue;
    }
    b.set_origin(*node);
    Value* is_chosen = b.binary(BinaryKind::Equal, chosen, b.integer(static_cast<int64_t>(next++)));
    Value* result = nullptr;
    if (node->op.type == format::Op::SparseConv) {  // Its map cannot enter a branch.
      Value* integer = add_integer(b, *node, inputs);
      result = b.select(is_chosen, integer, add_like(b, *node, inputs)[0]);
    } else {
      Body integer(b);
      Body exact(b);
      result = add_if(b, is_chosen, integer, {add_integer(integer.b, *node, inputs)}, exact,
                      add_like(exact.b, *node, inputs))[0];
    }
    result->shape = node->output()->shape;
    copy.bind(node->output(), result);
  }
}

}  // namespace pith::converter
