#include "kernels/tensor/ranking.h"

#include "kernels/base/scalar.h"

namespace pith::kernels {
namespace {

struct Box {
  Box(const float* numbers, bool centered) {
    for (int axis = 0; axis < 2; ++axis) {
      low[axis] = centered ? numbers[axis] - numbers[axis + 2] / 2 : std::min(numbers[axis], numbers[axis + 2]);
      high[axis] = centered ? numbers[axis] + numbers[axis + 2] / 2 : std::max(numbers[axis], numbers[axis + 2]);
    }
  }
  [[nodiscard]] float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  float low[2];
  float high[2];
};

bool overlap(const Box& a, const Box& b, float most) {
  const float height = std::min(a.high[0], b.high[0]) - std::max(a.low[0], b.low[0]);
  const float width = std::min(a.high[1], b.high[1]) - std::max(a.low[1], b.low[1]);
  return height > 0 && width > 0 && height * width / (a.area() + b.area() - height * width) > most;
}

}  // namespace

int64_t suppress(const Machine& machine, const Suppression& rule, int64_t count, const float* boxes,
                 const float* scores, int64_t* order) {
  int64_t candidates = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (scores[i] > rule.least_score || (scores[i] == lowest<float>() && rule.least_score == lowest<float>()))
      order[candidates++] = i;
  }
  std::sort(order, order + candidates,
            [&](int64_t i, int64_t j) { return scores[i] == scores[j] ? i < j : scores[i] > scores[j]; });
  int64_t kept = 0;
  for (int64_t i = 0; i < candidates && kept < rule.most_boxes && (kept < 64 || !machine.is_stopped()); ++i) {
    const Box box(boxes + 4 * order[i], rule.centered);
    if (std::none_of(order, order + kept, [&](int64_t better) {
          return overlap(box, {boxes + 4 * better, rule.centered}, rule.most_overlap);
        }))
      order[kept++] = order[i];
  }
  return kept;
}

}  // namespace pith::kernels
