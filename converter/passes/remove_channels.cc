#include <numeric>

#include "converter/ir/weights.h"
#include "converter/passes/match.h"
#include "converter/passes/passes.h"

namespace pith::converter {
namespace {

bool has_fixed_weights(const Node& node) {
  const bool is_plain = node.op.type == format::Op::Conv || node.op.type == format::Op::Linear;
  return is_plain && node.inputs[1]->constant && node.inputs[1]->constant->count() > 0 &&
         (node.input(2) == nullptr || node.input(2)->constant);
}

int groups_of(const Node& node) { return node.op.AsConv() != nullptr ? node.op.AsConv()->groups : 1; }
const Array& weights_of(const Node& node) { return *node.inputs[1]->constant; }
float bias_of(const Node& node, int64_t channel) {
  return node.input(2) != nullptr ? node.input(2)->constant->as<float>()[channel] : 0;
}

bool is_padded(const Node& node) {
  const format::ConvT* conv = node.op.AsConv();
  return conv != nullptr && (conv->window->padding != format::Padding::Explicit ||
                             std::ranges::any_of(conv->window->pads, [](int pad) { return pad != 0; }));
}

// The layer that makes some channels, then the nodes that keep them apart, on their way to a single reader.
std::vector<Node*> chain_before(const Node& reader) {
  std::vector<Node*> chain;
  const Dim channels = weights_of(reader).shape().back();
  for (const Value* value = reader.inputs[0]; value->readers == 1 && value->producer != nullptr;
       value = value->producer->inputs[0]) {
    Node& node = *value->producer;
    chain.insert(chain.begin(), &node);
    if (node.op.type == format::Op::Unary || (node.op.type == format::Op::Pool && node.outputs.size() == 1)) continue;
    if (!has_fixed_weights(node) || node.input(3) != nullptr || weights_of(node).shape()[0] != channels) break;
    if (groups_of(node) == 1) return chain;
    if (groups_of(node) != channels || weights_of(node).shape().back() != 1) break;
  }
  return {};
}

// What a channel holds everywhere at the end of the chain, or NaN if it varies.
std::vector<float> constant_channels(Builder& b, const std::vector<Node*>& chain) {
  std::vector<float> values(weights_of(*chain[0]).shape()[0], NAN);
  for (const Node* node : chain) {
    if (const format::PoolT* pool = node->op.AsPool()) {
      for (float& value : values) value = value == 0 && pool->kind != format::PoolKind::Max ? 0 : NAN;
    }
    if (has_fixed_weights(*node)) {
      const WeightRows weights(weights_of(*node));
      for (int64_t c = 0; c < std::ssize(values); ++c) {
        const auto row = weights.values.subspan(c * weights.columns, weights.columns);
        if (std::ranges::count(row, 0.0F) == weights.columns) values[c] = 0;
        values[c] = values[c] != 0 && is_padded(*node)
                        ? NAN
                        : values[c] * std::accumulate(row.begin(), row.end(), 0.0F) + bias_of(*node, c);
      }
    }
    if (const format::UnaryT* function = node->op.AsUnary() != nullptr ? node->op.AsUnary() : activation_of(node->op)) {
      // A function may turn NaN into a number, but what varies before it still varies after it.
      const Value* results = b.add(*function, {float_vector(b, values)});
      for (size_t c = 0; c < values.size(); ++c)
        values[c] = std::isnan(values[c]) || !results->constant ? NAN : results->constant->as<float>()[c];
    }
  }
  return values;
}

// Taking single channels out of the first layer's blocks would leave it unstructured, which has to be worth it.
void keep_blocks_whole(const std::vector<Node*>& chain, std::vector<bool>& needed) {
  const WeightRows weights(weights_of(*chain[0]));
  const auto nonzeros = std::ssize(weights.values) - std::ranges::count(weights.values, 0.0F);
  if (2 * nonzeros > std::ssize(weights.values)) return;
  const int height = std::min(weights.best_block().rows, 4);
  std::vector<bool> whole = needed;
  for (int64_t c = 0; c < weights.rows; ++c) {
    for (int64_t other = c - c % height; needed[c] && other < std::min(weights.rows, c - c % height + height); ++other)
      whole[other] = true;
  }
  // In multiply-adds for each pixel.
  const auto kept = std::ranges::count(needed, true);
  const int64_t saved = (std::ranges::count(whole, true) - kept) * (chain.size() > 1 ? 40 : 14);
  if (saved < nonzeros * kept / weights.rows + 4 * kept) needed = whole;
}

void remove_channels_before(Builder& b, Node& reader) {
  const std::vector<Node*> chain =
      has_fixed_weights(reader) && groups_of(reader) == 1 ? chain_before(reader) : std::vector<Node*>();
  if (chain.empty()) return;
  const WeightRows weights(weights_of(reader));
  std::vector<float> constants = constant_channels(b, chain);
  const int64_t channels = std::ssize(constants);
  std::vector<bool> needed(channels);
  for (int64_t c = 0; c < channels; ++c) {
    const bool is_known = constants[c] == 0 || (std::isfinite(constants[c]) && !is_padded(reader));
    for (int64_t i = c; !is_known && !needed[c] && i < std::ssize(weights.values); i += channels)
      needed[c] = weights.values[i] != 0;
  }
  if (std::ranges::count(needed, false) == 0) return;
  keep_blocks_whole(chain, needed);
  // A partly filled vector costs as much as a full one.
  for (int64_t c = channels - 1, count = std::ranges::count(needed, true); c >= 0 && (count == 0 || count % 8 != 0);
       --c) {
    count += needed[c] ? 0 : 1;
    needed[c] = true;
  }
  Integers kept;
  for (int64_t c = 0; c < channels; ++c) {
    if (needed[c]) kept.push_back(c);
  }
  if (std::ssize(kept) == channels) return;

  Value* x = chain[0]->inputs[0];
  for (const Node* node : chain) {
    std::vector<Value*> inputs = with_input(node->inputs, 0, x);
    for (Value*& parameter : std::span(inputs).subspan(1))
      parameter = parameter != nullptr ? b.gather(parameter, b.integers(kept)) : nullptr;
    format::OpUnion op = node->op;
    if (groups_of(*node) > 1) op.AsConv()->groups = static_cast<int>(kept.size());
    x = add_in_place_of(b, *node, op, inputs);
  }
  std::vector<float> bias(weights.rows);
  for (int64_t row = 0; row < weights.rows; ++row) {
    double sum = bias_of(reader, row);
    for (int64_t i = 0; i < weights.columns; ++i)
      sum += needed[i % channels] || weights.at(row, i) == 0 ? 0 : double{weights.at(row, i)} * constants[i % channels];
    bias[row] = static_cast<float>(sum);
  }
  b.replace(reader.output(), add_in_place_of(b, reader, reader.op,
                                             {x, b.gather(reader.inputs[1], b.integers(kept), -1),
                                              float_vector(b, bias), reader.input(3)}));
}

}  // namespace

void remove_channels(Graph& graph) { rewrite(graph, remove_channels_before); }

}  // namespace pith::converter
