// A run of element-wise functions of float32, in one pass over memory.
#pragma once

#include <span>

#include "kernels/tensor/binary.h"
#include "kernels/tensor/unary.h"

namespace pith::kernels {

inline constexpr size_t kMostRunInputs = 8;
inline constexpr size_t kMostRunSteps = 24;

// With one operand it is `function`, with two `kind`, up to kLessOrEqual, and with three operands[0] != 0 ? [1] : [2].
// A comparison gives 0 or 1.
struct RunStep {
  uint8_t arity = 1;
  std::array<uint8_t, 3> operands{};  // The run's inputs are numbered first, then the results of the earlier steps.
  BinaryKind kind = BinaryKind::kAdd;
  Activation function;
};

// The inputs' strides. Along the columns they are 0 or 1. The output is dense.
using RunWalk = Walk<kMostRunInputs>;

struct RunInput {
  const void* data;
  bool is_bool = false;
};

// The output is the last step's result. It may be an input of the same type and size.
void run_elementwise(const Machine& machine, std::span<const RunStep> steps, const RunWalk& walk,
                     std::span<const RunInput> inputs, void* output, bool gives_bool = false);

}  // namespace pith::kernels
