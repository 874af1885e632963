// The methods for float layers whose weights stay narrow in memory.
#pragma once

#include "kernels/layer/method.h"

namespace pith::kernels {

// In float arithmetic.
extern const Method kNarrowGemmMethod;
// In integer arithmetic, for a layer that may round its input.
extern const Method kRoundedInputMethod;

}  // namespace pith::kernels
