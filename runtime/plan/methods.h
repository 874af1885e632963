// Chooses how a layer runs on this CPU, from a model of each method's cost and never by timing.
#pragma once

#include <span>

#include "kernels/layer/method.h"

namespace pith::runtime {

using Methods = std::span<const kernels::Method* const>;

// What a layer is on every CPU, as bits. A selective build leaves out the rows for traits that its models lack.
enum LayerTrait : uint8_t {
  kAnyLayer = 0,
  kGrouped = 1,
  kNarrowWeights = 2,
  kPrunedWeights = 4,
  kOneLongRow = 8,
  kFewOutputs = 16
};
uint32_t traits_of(const kernels::Layer& layer);
// Empty if that row needs another trait, and null past the last.
const char* float_method_name(size_t row, uint32_t traits);
// Ends with null.
extern const kernels::Method* const kFloatMethodTable[];

// The parts of the table, so that a program links only the kernels of the ops that it has.
Methods float_methods();
Methods transposed_methods();
Methods integer_methods();
// For a layer that has a neighbour map in place of a window.
Methods integer_voxel_methods();

// The cheapest of those that support the layer, and of equals the first. Null if none does.
const kernels::Method* cheapest(Methods methods, const kernels::Cpu& cpu, const kernels::Layer& layer);

}  // namespace pith::runtime
