// A tied input that grows in place, as a decoder's keys and values do.
//
// The session's input owns the storage, and lays it out with spare room along the axis that grows:
//
//     head 0: | past | new | spare |   head 1: | past | new | spare |   ...
//
// The op that appends to it has that input as its output's `owner`. The output is then the same memory with a longer
// shape, so a step writes only the new rows, and a step that fails has not touched the past.
#pragma once

#include "runtime/ops/op.h"

namespace pith::runtime {

// For an op whose output has an owner: makes the output that cache, in which the first input is then already in place.
// It allocates if the cache has outgrown its room.
Status grow_in_place(const Call& call, int axis);

// Makes a tensor dense where it lies.
void close_gaps(Tensor& tensor);

// Likewise for an output, which may be a cache's memory. The next step spreads that out again.
void show_densely(Tensor& present);

}  // namespace pith::runtime
