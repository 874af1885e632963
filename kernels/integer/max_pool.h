#pragma once

#include "kernels/dense/pool.h"

namespace pith::kernels {

int64_t max_pool_scratch_bytes(const Machine& machine, const Pooling& pooling);

// Max pooling of 8-bit values, which `offset` makes unsigned. A window that is all padding gives the lowest value.
void max_pool_bytes(const Machine& machine, const Pooling& pooling, int32_t offset, const uint8_t* input,
                    uint8_t* output, std::byte* scratch);

}  // namespace pith::kernels
