// Chooses how a layer runs on this CPU, from a model of each method's cost and never by timing.
#pragma once

#include <span>

#include "kernels/layer/method.h"

namespace pith::runtime {

using Methods = std::span<const kernels::Method* const>;

// The two halves of the table, so that a program without integer layers links none of their kernels.
Methods float_methods();
Methods integer_methods();
// For a layer that has a neighbour map in place of a window.
Methods integer_voxel_methods();

// The cheapest of those that support the layer, and of equals the first. Null if none does.
const kernels::Method* cheapest(Methods methods, const kernels::Cpu& cpu, const kernels::Layer& layer);

}  // namespace pith::runtime
