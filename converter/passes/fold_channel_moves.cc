// Moving channels costs a pass over the tensor at each run, and moving the weights that make or read them costs
// nothing.
#include <unordered_map>

#include "converter/passes/parts.h"
#include "converter/passes/passes.h"

namespace pith::converter {
namespace {

// A channels-last shuffle, as sink_transposes leaves it: a view with the axes [..., groups, channels of a group], those
// two exchanged, and a view as before. Gives the first view.
Value* groups_before_shuffle(const Value* value) {
  const Node* join = made_by(value, format::Op::Reshape);
  const Node* swap = join != nullptr ? made_by(join->inputs[0], format::Op::Transpose) : nullptr;
  if (swap == nullptr || swap->op.AsTranspose()->permutation != Permutation{0, 1, 2, 4, 3}) return nullptr;
  Value* groups = swap->inputs[0];
  if (groups->rank() != 5) return nullptr;
  const Shape& shape = *groups->shape;
  const bool is_joined =
      shape[3] > 0 && shape[4] > 0 &&
      value->shape == Shape{shape[0], shape[1], shape[2], runtime::capped_product(shape[3], shape[4])};
  return is_joined ? groups : nullptr;
}

Value* joined(Builder& b, Value* groups) {
  return b.add(format::ReshapeT{}, {groups, b.integers({0, 0, 0, groups->shape->count(3, 5)})});
}

bool has_own_weights(const Node& layer) {
  const bool is_dense =
      layer.op.type == format::Op::Linear || (layer.op.AsConv() != nullptr && layer.op.AsConv()->groups == 1);
  return is_dense && layer.inputs[1]->constant && !are_large_and_shared(layer.inputs[1]) &&
         (layer.input(2) == nullptr || layer.inputs[2]->constant);
}

// A stretch of a shuffle is a shuffle of the same stretch of each group.
void cut_before_shuffle(Builder& b, Value* value) {
  const std::optional<Part> part = part_of(value);
  Value* groups = is_of_channels(part) ? groups_before_shuffle(part->whole) : nullptr;
  if (groups == nullptr) return;
  const Dim count = (*groups->shape)[3];
  if (part->begin % count != 0 || part->size % count != 0) return;
  Value* cut = b.slice(groups, 4, part->begin / count, (part->begin + part->size) / count);
  b.replace(value, joined(b, b.transpose(cut, {0, 1, 2, 4, 3})));
}

void fold_shuffle(Builder& b, Node& node) {
  for (Value* output : node.outputs) cut_before_shuffle(b, output);
  Value* groups = has_own_weights(node) ? groups_before_shuffle(node.inputs[0]) : nullptr;
  if (groups == nullptr || node.inputs[1]->constant->is_narrow()) return;
  Integers places;
  for (Dim group = 0, count = (*groups->shape)[3]; group < count; ++group) {
    for (Dim channel = 0; channel < groups->shape->back(); ++channel) places.push_back(channel * count + group);
  }
  std::vector<Value*> inputs = with_input(node.inputs, 0, joined(b, groups));
  inputs[1] = b.gather(inputs[1], b.integers(places), -1);
  if (inputs[1]->constant) b.replace(node.output(), b.add(node.op, inputs, 1)[0]);
}

// Whether a layer of its own for that part fills its tiles, and reads little more than the copy would have moved.
bool suits_own_layer(const Part& part) {
  constexpr int64_t kTileOutputs = 16;
  const Node* layer = part.whole->producer;
  if (layer == nullptr || !has_own_weights(*layer) || layer->input(3) != nullptr) return false;
  const Shape& weights = *layer->inputs[1]->shape;
  return weights.count(1, weights.rank - 1) == 1 && part.size % kTileOutputs == 0 && weights.back() <= 4 * part.size;
}

void split_layers(Graph& graph) {
  struct Uses {
    int readers = 0;
    int64_t channels = 0;
  };
  std::unordered_map<const Value*, Uses> uses;
  const auto suitable_part = [](const Value* value) {
    const std::optional<Part> part = part_of(value);
    return is_of_channels(part) && suits_own_layer(*part) ? part : std::nullopt;
  };
  for (const Node* node : graph.nodes) {
    if (!std::ranges::all_of(node->outputs, [&](const Value* output) { return suitable_part(output).has_value(); }))
      continue;
    Uses& of_whole = uses[node->inputs[0]];
    ++of_whole.readers;
    for (const Value* output : node->outputs) of_whole.channels += output->shape->back();
  }
  std::erase_if(uses, [](const auto& entry) {
    return entry.second.readers != entry.first->readers || entry.second.channels > entry.first->shape->back();
  });
  if (uses.empty()) return;
  rewrite(graph, [&](Builder& b, Node& node) {
    if (!uses.contains(node.input(0))) return;
    const Node& layer = *node.inputs[0]->producer;
    for (Value* output : node.outputs) {
      const std::optional<Part> part = part_of(output);
      std::vector<Value*> inputs = layer.inputs;
      for (size_t i = 1; part && i < inputs.size(); ++i) {
        if (inputs[i] != nullptr) inputs[i] = b.slice(inputs[i], 0, part->begin, part->begin + part->size);
      }
      if (part && inputs[1]->constant && inputs[1]->constant->is_narrow() == layer.inputs[1]->constant->is_narrow())
        b.replace(output, add_in_place_of(b, layer, layer.op, inputs));
    }
  });
}

}  // namespace

void fold_channel_moves(Graph& graph) {
  if (graph.is_quantized) return;  // Quantizers lie between the layers and the moves.
  if (graph.ops[static_cast<size_t>(format::Op::Transpose)]) rewrite(graph, fold_shuffle);
  split_layers(graph);
}

}  // namespace pith::converter
