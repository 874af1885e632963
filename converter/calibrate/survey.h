// Which layers calibration may quantize, and where their effect can be measured.
#pragma once

#include <unordered_set>

#include "converter/ir/graph.h"

namespace pith::converter {

using NodeSet = std::unordered_set<const Node*>;

struct Survey {
  std::vector<Node*> layers;
  // Those after a choice that rounding can change, such as of the best boxes. Two runs of them cannot be compared.
  std::vector<const Node*> unmeasurable;
  // The float outputs that depend on a layer. For any other output, the last such tensors before it.
  std::vector<const Value*> measured;
};

// Takes out of the layers the residual sums and the activations other than clamps, which get quantizers of their own.
void open_epilogues(Graph& graph);

Survey survey_layers(const Graph& graph);

// A layer's weights have a row for each output. This says which channel of its input each weight multiplies.
struct LayerChannels {
  explicit LayerChannels(const Node& layer);

  [[nodiscard]] int64_t first_of(int64_t row) const { return row / (rows / groups) * of_group; }
  [[nodiscard]] int64_t count() const { return groups * of_group; }

  // Calls visit(index of the weight, row, channel).
  template <typename Visit>
  void for_each(const Visit& visit) const {
    for (int64_t row = 0, index = 0; row < rows; ++row) {
      const int64_t first = first_of(row);
      for (int64_t tap = 0; tap < taps; ++tap) {
        for (int64_t channel = first; channel < first + of_group; ++channel) visit(index++, row, channel);
      }
    }
  }

  int64_t rows;
  int64_t of_group;
  int64_t taps;
  int64_t groups = 1;
};

}  // namespace pith::converter
