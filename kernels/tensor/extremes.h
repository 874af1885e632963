// Finding the largest or smallest elements along an axis.
#pragma once

#include "kernels/tensor/reduce.h"

namespace pith::kernels {

// The position of the largest or smallest element, where NaN beats any number. The axis is not empty.
void arg_extreme(const Machine& machine, Element element, AxisView view, bool largest, bool last_of_ties,
                 const void* input, int64_t* output);

int64_t top_k_scratch_bytes(int64_t length);
// In order, with ties by position. NaN counts as the largest.
void top_k(const Cpu& cpu, Element element, AxisView view, int64_t k, bool largest, const void* input, void* values,
           int64_t* positions, std::byte* scratch);

}  // namespace pith::kernels
