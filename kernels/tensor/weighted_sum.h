#pragma once

#include <cstdint>

#include "kernels/base/cpu.h"

namespace pith::kernels {

// output[columns] = weights[rows] * input[rows, columns]
void weighted_sum(const Cpu& cpu, int64_t rows, int64_t columns, const float* weights, const float* input,
                  float* output);

}  // namespace pith::kernels
