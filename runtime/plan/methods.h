// Chooses how a layer runs on this CPU, from a model of each method's cost and never by timing.
#pragma once

#include "kernels/dense/filter.h"

namespace pith::runtime {

// The dense method that suits the window.
const kernels::FilterMethod& best_dense_method(const kernels::Cpu& cpu, const kernels::FilterShape& shape,
                                               const kernels::Window& window);

// Whether the pruned method is clearly quicker than that.
bool pruning_pays(const kernels::Cpu& cpu, const kernels::FilterShape& shape, const kernels::Window& window);

}  // namespace pith::runtime
