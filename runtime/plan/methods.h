// Chooses how a layer runs on this CPU, from a model of each method's cost and never by timing.
#pragma once

#include "kernels/dense/filter.h"

namespace pith::runtime {

// What a layer's method is chosen for.
struct Workload {
  const kernels::Cpu& cpu;
  const kernels::FilterShape& shape;
  kernels::Window window;
  bool allows_winograd;
};

const kernels::FilterMethod& best_dense_method(const Workload& work);

// Whether the pruned method is clearly quicker than that.
bool pruning_pays(const Workload& work);
// Whether it is quicker than the int8 kernel, even with the conversions on both sides.
bool pruning_beats_integers(const Workload& work);

}  // namespace pith::runtime
