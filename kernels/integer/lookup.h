// Any function from one 8-bit value to another, or to a float, as a table.
#pragma once

#include <cstdint>

#include "kernels/base/cpu.h"

namespace pith::kernels {

inline constexpr int kTableEntries = 256;

// output = table[input + offset], where the offset is 128 for int8 and 0 for uint8. The output may be the input.
void look_up(const Cpu& cpu, const uint8_t* table, int32_t offset, int64_t count, const uint8_t* input,
             uint8_t* output);

// The same for a table of floats, which need not be aligned.
void look_up_floats(const uint8_t* table, int32_t offset, int64_t count, const uint8_t* input, float* output);

}  // namespace pith::kernels
