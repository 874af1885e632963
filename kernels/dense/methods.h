// The methods for float layers whose weights are not pruned.
#pragma once

#include "kernels/layer/method.h"

namespace pith::kernels {

extern const Method kGemmMethod;
extern const Method kDepthwiseMethod;
extern const Method kSmallGroupsMethod;
// On tiles of 2x2 or 4x4 outputs. A NaN or an infinity spreads over its tiles.
extern const Method kWinograd2Method;
extern const Method kWinograd4Method;
// For weights that stay narrow in memory.
extern const Method kNarrowGemmMethod;
extern const Method kTransposedMethod;

}  // namespace pith::kernels
