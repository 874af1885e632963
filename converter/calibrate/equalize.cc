#include "converter/calibrate/equalize.h"

#include "converter/ir/functions.h"
#include "converter/passes/match.h"

namespace pith::converter {
namespace {

// A channel that was faint in the samples may not be so in other inputs, and would then be clipped. So it keeps twice
// the room that it needed, and gains only a power of the rest. Chosen on UltraFace and YuNet, with unseen pictures.
constexpr float kHeadroom = 2;
constexpr float kGainPower = 0.75F;
constexpr float kMostGain = 16;

bool commutes_with_scale(const format::UnaryT* function) {
  return function == nullptr || properties_of(*function).commutes_with_scale;
}

// The tensors from a layer's output to `end`, last first, if a factor on each channel would pass through them all.
std::vector<const Value*> path_to(const Value* end, const NodeSet& layers) {
  std::vector<const Value*> path = {end};
  while (const Node* node = path.back()->producer) {
    if (layers.contains(node))
      return commutes_with_scale(activation_of(node->op)) && node->inputs[1]->readers == 1
                 ? path
                 : std::vector<const Value*>();
    const bool passes = node->op.AsUnary() != nullptr ? commutes_with_scale(node->op.AsUnary())
                                                      : node->op.type == format::Op::Pool && node->outputs.size() == 1;
    if (!passes || node->inputs[0]->readers != 1) break;
    path.push_back(node->inputs[0]);
  }
  return {};
}

std::vector<float> gains_for(const ChannelRanges& ranges) {
  const Interval whole = ranges.whole();
  std::vector<float> gains(ranges.channels(), 1);
  for (size_t channel = 0; channel < gains.size(); ++channel) {
    const auto [low, high] = ranges.of(channel);
    const float share = std::max(low < 0 ? low / whole.low : 0, high > 0 ? high / whole.high : 0);
    if (share > 0) gains[channel] = std::clamp(std::pow(share * kHeadroom, -kGainPower), 1.0F, kMostGain);
  }
  return gains;
}

// Multiplies each weight by factor_of(row, channel).
template <typename Factor>
void scale_weights(const Node& layer, const Factor& factor_of) {
  const Array old = layer.inputs[1]->constant->widened();
  const Array scaled(Element::kFloat32, old.shape());
  LayerChannels(layer).for_each([&, from = old.as<float>(), to = scaled.as<float>()](
                                    int64_t i, int64_t row, int64_t c) { to[i] = from[i] * factor_of(row, c); });
  layer.inputs[1]->constant = scaled;
}

void scale_outputs(Graph& graph, Node& layer, const std::vector<float>& gains) {
  scale_weights(layer, [&](int64_t row, int64_t) { return gains[row]; });
  if (layer.input(2) == nullptr) return;
  std::vector<float> bias(gains.size());
  std::ranges::transform(layer.inputs[2]->constant->as<float>(), gains, bias.begin(), std::multiplies());
  Builder b(graph);
  layer.inputs[2] = float_vector(b, bias);
}

}  // namespace

void equalize_channels(Graph& graph, std::span<Node* const> layers,
                       std::unordered_map<const Value*, ChannelRanges>& ranges) {
  const NodeSet all(layers.begin(), layers.end());
  std::unordered_map<const Value*, std::vector<const Node*>> readers_of;
  for (const Node* layer : layers) {
    if (layer->inputs[1]->readers == 1 && LayerChannels(*layer).of_group == 1)
      readers_of[layer->inputs[0]].push_back(layer);
  }
  for (const Node* layer : layers) {
    const Value* tensor = layer->inputs[0];
    const std::vector<const Node*> readers = std::move(readers_of[tensor]);
    readers_of.erase(tensor);
    const std::vector<const Value*> path = path_to(tensor, all);
    const auto channels = static_cast<size_t>(LayerChannels(*layer).count());
    const auto has_channels = [&](const Value* value) {
      return !ranges.contains(value) || ranges.at(value).channels() == channels;
    };
    if (std::ssize(readers) != tensor->readers || path.empty() || !std::ranges::all_of(path, has_channels)) continue;

    const std::vector<float> gains = gains_for(ranges.at(tensor));
    scale_outputs(graph, *path.back()->producer, gains);
    for (const Node* reader : readers) scale_weights(*reader, [&](int64_t, int64_t c) { return 1 / gains[c]; });
    for (const Value* value : path) {
      if (ranges.contains(value)) ranges.at(value).multiply(gains);
    }
  }
  remove_dead_code(graph);
}

}  // namespace pith::converter
