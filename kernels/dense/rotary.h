// Rotary position embedding.
#pragma once

#include <cstdint>

namespace pith::kernels {

// Rotates the first `pairs` pairs of a head of `size` floats, and copies the rest. The output does not overlap x.
void rotate_pairs(int64_t size, int64_t pairs, bool interleaved, const float* x, const float* cosines,
                  const float* sines, float* output);

}  // namespace pith::kernels
