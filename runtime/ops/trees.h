#pragma once

#include "kernels/tensor/trees.h"

namespace pith::runtime {

// A row of the Trees op's branches, which the converter writes.
using kernels::Branch;

}  // namespace pith::runtime
