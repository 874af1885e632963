// ARMv7's NEON flushes denormals whatever the thread's mode, but raises a flag when it does. A thread that should keep
// them therefore computes a chunk with vectors, and only if a flag went up mends its tiny elements on the scalar unit.
#pragma once

#include "kernels/base/float_control.h"
#include "kernels/tensor/elementwise.h"

#if PITH_ARMV7
namespace pith::kernels {

inline bool keeps_denormals() { return (float_state() & plain_float_state(true)) == 0; }

// Each takes a vector kernel, and then that kernel's arguments.
void activate_with_denormals(void (*kernel)(const Activation&, Block, const float*, const float*, float*),
                             const Activation& function, Block block, const float* input, const float* residual,
                             float* output);
void combine_with_denormals(void (*kernel)(const RunStep&, int64_t, const float*, const float*, const float*, float*),
                            const RunStep& step, int64_t count, const float* a, const float* b, float* output);

}  // namespace pith::kernels
#endif
