#pragma once

#include <cstdint>
#include <span>

namespace pith::kernels {

int64_t count_true(int64_t count, const uint8_t* flags);

// Writes the position of each true element of a tensor with at least one axis, a row for each.
void list_true(std::span<const int64_t> shape, const uint8_t* flags, int64_t* positions);

}  // namespace pith::kernels
