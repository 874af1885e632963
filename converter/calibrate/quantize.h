// Makes the quantized variants of a float model.
#pragma once

#include "converter/calibrate/copy.h"
#include "converter/calibrate/placement.h"
#include "converter/calibrate/statistics.h"

namespace pith::converter {

// One choice of all the numbers. It serves any part of the layers.
struct Recipe {
  std::unordered_map<const Value*, Quantizer> quantizers;
  std::unordered_map<const Node*, Array> weights;
  std::unordered_map<const Node*, Array> biases;
};

// Symmetric, with a scale for each output.
Array quantized_weights(const Node& layer);

// The bias with which the layer's outputs have the same means as in float, given the means of its input.
Array corrected_bias(const Node& layer, const Array& weights, const ChannelMeans& exact, const ChannelMeans& rounded);

// Both add all of the original's nodes to `copy`. Here, the layers of the placement are quantized.
void add_quantized(ModelCopy& copy, const Graph& original, const Placement& placement, const Recipe& recipe);
// Here, a further input, an int64, says which one of `layers` is quantized in a run. The others are float.
void add_switched(ModelCopy& copy, const Graph& original, std::span<Node* const> layers, const Recipe& recipe);

}  // namespace pith::converter
