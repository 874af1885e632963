#pragma once

#include "kernels/dense/pool.h"
#include "runtime/ops/op.h"

namespace pith::runtime {

// Of a Pool whose shapes are known.
kernels::Pooling pooling_of(const Call& call);

}  // namespace pith::runtime
