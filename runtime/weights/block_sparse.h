#pragma once

#include "runtime/core/flat.h"
#include "runtime/core/tensor.h"

namespace pith::runtime {

// Checks a constant's BSR arrays, and gives the tensor the dense form. Its type and shape are set.
Status expand_blocks(const format::Blocks& blocks, std::span<const std::byte> stored, const pith_allocator& allocator,
                     Tensor& tensor, Error& error);

}  // namespace pith::runtime
