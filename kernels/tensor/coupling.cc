// The second method of Wu, Lin and Weng, "Probability estimates for multi-class classification by pairwise coupling":
// minimize p'Qp over the p that add up to 1, a coordinate at a time. It stops early, and where it stops shows in the
// third digit, so the limits are those of LIBSVM, which trains these models.
#include "kernels/tensor/coupling.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace pith::kernels {

void couple_pairs(const Machine& machine, int64_t classes, const float* chances, float* probabilities, float* scratch) {
  constexpr int kMostSweeps = 100;
  const float tolerance = 0.005F / static_cast<float>(classes);
  float* p = probabilities;
  float* gradient = scratch;
  float* q = scratch + classes;
  std::fill_n(q, classes * classes, 0.0F);
  for (int64_t i = 0; i < classes; ++i) {
    for (int64_t j = i + 1; j < classes; ++j) {
      const float wins = *chances++;
      const float loses = 1 - wins;
      q[i * classes + i] += loses * loses;
      q[j * classes + j] += wins * wins;
      q[i * classes + j] = q[j * classes + i] = -wins * loses;
    }
  }
  std::fill_n(p, classes, 1 / static_cast<float>(classes));
  for (int sweep = 0; sweep < kMostSweeps && !machine.is_stopped(); ++sweep) {
    for (int64_t i = 0; i < classes; ++i) gradient[i] = std::inner_product(p, p + classes, q + i * classes, 0.0F);
    float cost = std::inner_product(p, p + classes, gradient, 0.0F);
    if (std::none_of(gradient, gradient + classes, [&](float g) { return std::fabs(g - cost) >= tolerance; })) return;
    for (int64_t i = 0; i < classes; ++i) {
      const float* row = q + i * classes;
      const float step = (cost - gradient[i]) / row[i];
      const float total = 1 + step;
      p[i] += step;
      cost = (cost + step * (step * row[i] + 2 * gradient[i])) / total / total;
      for (int64_t j = 0; j < classes; ++j) {
        gradient[j] = (gradient[j] + step * row[j]) / total;
        p[j] /= total;
      }
    }
  }
}

}  // namespace pith::kernels
