#pragma once

#include "kernels/tensor/binary.h"

namespace pith::kernels {

// binary() with plain loops, for the types and functions that have no vector form.
[[nodiscard]] bool binary_scalar(BinaryKind kind, Element element, const BinaryWalk& walk, const void* a, const void* b,
                                 void* output);

}  // namespace pith::kernels
