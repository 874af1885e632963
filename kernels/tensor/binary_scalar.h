#pragma once

#include "kernels/tensor/binary.h"

namespace pith::kernels {

// binary() with plain loops, for all types but float32.
[[nodiscard]] bool binary_scalar(BinaryKind kind, Element element, const BinaryWalk& walk, const void* a, const void* b,
                                 void* output);

}  // namespace pith::kernels
