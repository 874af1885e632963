// Layers whose weights are mostly zeros. Blocks of 1, 2 or 4 outputs by one input are skipped if they are all zero, so
// an infinite input does not turn into NaN there.
#pragma once

#include "kernels/layer/method.h"

namespace pith::kernels {

extern const Method kPrunedMethod;

// The blocks of shape.block_rows outputs by one input that have a weight other than zero.
int64_t count_blocks(const FilterShape& shape, const float* weights);
// What kPrunedMethod packs them into on this CPU, once shape.blocks is known.
int64_t count_steps(const Cpu& cpu, const FilterShape& shape, const float* weights);

}  // namespace pith::kernels
