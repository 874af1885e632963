// How large an Elementwise op may be, which the converter keeps to.
#pragma once

#include "kernels/tensor/elementwise.h"

namespace pith::runtime {

using kernels::kMostRunInputs;
using kernels::kMostRunSteps;

}  // namespace pith::runtime
