// The one strided copy behind transposing, slicing, joining, broadcasting and filling.
#pragma once

#include "kernels/base/threads.h"
#include "kernels/base/walk.h"

namespace pith::kernels {

// Strides count elements: operand 0 is the source, operand 1 the target.
using CopyWalk = Walk<2>;

void strided_copy(const Machine& machine, const CopyWalk& walk, int64_t element_bytes, const void* from, void* to);

// Writes one element `count` times.
void fill(const void* element, int64_t element_bytes, int64_t count, void* to);

}  // namespace pith::kernels
