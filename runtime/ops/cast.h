#pragma once

#include "runtime/core/tensor.h"

namespace pith::runtime {

// What the Cast op does, on one thread of any CPU. `from` has slack after it.
void cast_elements(int64_t count, Element from_type, const void* from, Element to_type, void* to);

}  // namespace pith::runtime
