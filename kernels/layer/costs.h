// What methods cost on each kind of CPU. The unit is one fused multiply-add of a whole float vector in a dense layer.
#pragma once

#include "kernels/layer/method.h"

namespace pith::kernels {

struct CpuCosts {
  double int8_speed_up;  // Multiply-adds a cycle in 8 bits, over those in float32.
  double integer_step;   // Any one instruction on a vector of integers.
  double word_pairs;     // Adding two 16-bit products to each 32-bit lane.
  // For each vector of pixels in a pruned layer. apps/bench/fit_costs.py fits them.
  double sparse_block[3];  // Of 1, 2 and 4 rows.
  double sparse_input;     // Transposing one.
  double sparse_output;
  double sparse_margin;  // What a sparse cost is multiplied by. Wider where the fit is less sure.
  // Of the data caches. On x86 the second level differs too much within a kind, and Cpu has the true size.
  int32_t l1_bytes = 32 * 1024;
  int32_t l2_bytes = 256 * 1024;  // What one core can count on, on the usual boards.
};

const CpuCosts& costs_of(const Cpu& cpu);

// The plain sum of products.
double direct_cost(const Cpu& cpu, const Layer& layer);

// An integer layer's im2col, into elements of that size.
double gathering_cost(const Cpu& cpu, const Layer& layer, int64_t element_bytes);

}  // namespace pith::kernels
