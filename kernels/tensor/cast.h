#pragma once

#include "kernels/base/element.h"
#include "kernels/base/threads.h"

namespace pith::kernels {

// Converts between any two types. Integers wrap. A float becomes an integer by truncation to int64, with saturation
// and NaN as zero, which then wraps.
void cast(const Machine& machine, int64_t count, Element from_type, const void* from, Element to_type, void* to);

}  // namespace pith::kernels
