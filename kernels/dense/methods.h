// The methods for float layers whose weights are not pruned.
#pragma once

#include "kernels/layer/method.h"

namespace pith::kernels {

extern const Method kGemmMethod;
extern const Method kDepthwiseMethod;
extern const Method kSmallGroupsMethod;
extern const Method kFewOutputsMethod;
// On tiles of 2x2 or 4x4 outputs. A NaN or an infinity spreads over its tiles.
extern const Method kWinograd2Method;
extern const Method kWinograd4Method;
extern const Method kWinograd1dMethod;  // Likewise, on 4 outputs of one row of taps.
extern const Method kTransposedMethod;

}  // namespace pith::kernels
