#include "kernels/dense/rotary.h"

#include <algorithm>

namespace pith::kernels {

void rotate_pairs(int64_t size, int64_t pairs, bool interleaved, const float* __restrict x,
                  const float* __restrict cosines, const float* __restrict sines, float* __restrict output) {
  if (interleaved) {
    for (int64_t i = 0; i < pairs; ++i) {
      output[2 * i] = x[2 * i] * cosines[i] - x[2 * i + 1] * sines[i];
      output[2 * i + 1] = x[2 * i] * sines[i] + x[2 * i + 1] * cosines[i];
    }
  } else {
    for (int64_t i = 0; i < pairs; ++i) output[i] = x[i] * cosines[i] - x[pairs + i] * sines[i];
    for (int64_t i = 0; i < pairs; ++i) output[pairs + i] = x[i] * sines[i] + x[pairs + i] * cosines[i];
  }
  std::copy(x + 2 * pairs, x + size, output + 2 * pairs);
}

}  // namespace pith::kernels
