// Cross-layer equalization. A tensor has one scale, so a channel with a small range gets few of its 256 values. Where
// the tensor passes from one layer to others, the first can make that channel larger and the others can undo it, which
// changes nothing in float. After Nagel et al., "Data-Free Quantization", but from the ranges that the samples show.
#pragma once

#include "converter/calibrate/statistics.h"
#include "converter/calibrate/survey.h"

namespace pith::converter {

// Changes the layers' weights and biases, and the ranges to match. Zeros stay zero.
void equalize_channels(Graph& graph, std::span<Node* const> layers,
                       std::unordered_map<const Value*, ChannelRanges>& ranges);

}  // namespace pith::converter
