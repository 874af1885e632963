#pragma once

#include "kernels/base/threads.h"

namespace pith::kernels {

// Finds the classes' probabilities from the chance that class i beats class j, given for each i < j in order.
// `scratch` holds classes * (classes + 1) floats.
void couple_pairs(const Machine& machine, int64_t classes, const float* chances, float* probabilities, float* scratch);

}  // namespace pith::kernels
