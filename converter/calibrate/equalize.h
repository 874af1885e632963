// Cross-layer equalization. A tensor has one scale, so a channel with a small range gets few of its 256 values. Where
// the tensor passes from one layer to depthwise ones, the first can make that channel larger and the others can undo
// it. That changes nothing in float, and both have a scale for each channel, so it costs their weights nothing. After
// Nagel et al., "Data-Free Quantization", but from the ranges that the samples show.
//
// Before dense layers it is not done: on ResNet-18 it gained nothing, and unseen pictures were clipped.
#pragma once

#include "converter/calibrate/statistics.h"
#include "converter/calibrate/survey.h"

namespace pith::converter {

// Changes the layers' weights and biases, and the ranges to match. Zeros stay zero.
void equalize_channels(Graph& graph, std::span<Node* const> layers,
                       std::unordered_map<const Value*, ChannelRanges>& ranges);

}  // namespace pith::converter
