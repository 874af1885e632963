#include "kernels/tensor/ranking.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>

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
  // One test, which nearly always fails, where each of two would be hard to predict.
  return std::min(height, width) > 0 && height * width / (a.area() + b.area() - height * width) > most;
}

// The first boxes that were kept, laid out so that the compiler tests a group of them in vectors.
class KeptBoxes {
 public:
  static constexpr int64_t kMost = 512;
  static constexpr int64_t kGroup = 8;

  void set(int64_t number, const Box& box) {
    for (int axis = 0; axis < 2 && number < kMost; ++axis) {
      groups_[number / kGroup].low[axis][number % kGroup] = box.low[axis];
      groups_[number / kGroup].high[axis][number % kGroup] = box.high[axis];
    }
  }

  // Whether the box is sure to miss the whole group that starts at that number.
  [[nodiscard]] bool are_apart(int64_t first, const Box& box) const {
    const Group& group = groups_[first / kGroup];
    int apart = 1;
    for (int i = 0; i < kGroup; ++i) {
      apart &= static_cast<int>(group.low[0][i] > box.high[0]) | static_cast<int>(group.high[0][i] < box.low[0]) |
               static_cast<int>(group.low[1][i] > box.high[1]) | static_cast<int>(group.high[1][i] < box.low[1]);
    }
    return apart != 0;
  }

 private:
  struct Group {
    float low[2][kGroup];
    float high[2][kGroup];
  };
  Group groups_[kMost / kGroup];
};

// In the first box's own frame it is upright, so the second is cut by four straight bounds (Sutherland and Hodgman).
bool rotated_overlap(const float* a, const float* b, float most) {
  using Point = std::array<double, 2>;
  const double dx = double{b[0]} - a[0];
  const double dy = double{b[1]} - a[1];
  const double apart = (std::fabs(a[2]) + std::fabs(a[3]) + std::fabs(b[2]) + std::fabs(b[3])) / 2;
  if (!(dx * dx + dy * dy < apart * apart)) return false;
  constexpr size_t kMostCorners = 64;  // A bound adds one, or at the very worst doubles them through rounding.
  std::array<Point, kMostCorners> corners;
  size_t count = 4;
  for (size_t i = 0; i < count; ++i) {
    const double along = (i == 0 || i == 3 ? 0.5 : -0.5) * b[2];
    const double across = (i < 2 ? 0.5 : -0.5) * b[3];
    const double x = dx + along * b[4] - across * b[5];
    const double y = dy + along * b[5] + across * b[4];
    corners[i] = {x * a[4] + y * a[5], y * a[4] - x * a[5]};
  }
  for (size_t side = 0; side < 4; ++side) {
    const auto beyond = [&](const Point& p) {
      return (side < 2 ? p[side % 2] : -p[side % 2]) - std::fabs(a[2 + side % 2]) / 2;
    };
    std::array<Point, kMostCorners> kept;
    size_t kept_count = 0;
    for (size_t i = 0; i < count; ++i) {
      const Point& p = corners[i];
      const Point& q = corners[(i + 1) % count];
      if (beyond(p) <= 0) kept[kept_count++] = p;
      if ((beyond(p) <= 0) == (beyond(q) <= 0)) continue;
      const double share = beyond(p) / (beyond(p) - beyond(q));
      kept[kept_count++] = {p[0] + share * (q[0] - p[0]), p[1] + share * (q[1] - p[1])};
    }
    std::copy_n(kept.begin(), count = kept_count, corners.begin());
  }
  double twice = 0;
  for (size_t i = 0; i < count; ++i)
    twice += corners[i][0] * corners[(i + 1) % count][1] - corners[i][1] * corners[(i + 1) % count][0];
  const double shared = std::fabs(twice) / 2;
  return shared > 0 && shared / (std::fabs(double{a[2]} * a[3]) + std::fabs(double{b[2]} * b[3]) - shared) > most;
}

}  // namespace

int64_t suppress(const Machine& machine, const Suppression& rule, int64_t count, const float* boxes,
                 const float* scores, int64_t* order) {
  int64_t candidates = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (scores[i] > rule.least_score || (scores[i] == lowest<float>() && rule.least_score == lowest<float>()))
      order[candidates++] = i;
  }
  // Most candidates are never looked at, so they wait in a heap. It lies backwards, and gives them up at the front.
  const auto is_worse = [&](int64_t i, int64_t j) { return scores[i] == scores[j] ? i > j : scores[i] < scores[j]; };
  const std::reverse_iterator heap(order + candidates);
  std::make_heap(heap, heap + candidates, is_worse);
  int64_t kept = 0;
  KeptBoxes kept_boxes;
  for (int64_t i = 0; i < candidates && kept < rule.most_boxes && (kept < 64 || !machine.is_stopped()); ++i) {
    std::pop_heap(heap, heap + (candidates - i), is_worse);
    const float* numbers = boxes + rule.box_floats() * order[i];
    const Box box(numbers, rule.centered);
    const auto overlaps = [&](int64_t better) {
      const float* other = boxes + rule.box_floats() * better;
      return rule.rotated ? rotated_overlap(numbers, other, rule.most_overlap)
                          : overlap(box, {other, rule.centered}, rule.most_overlap);
    };
    bool is_suppressed = false;
    for (int64_t first = 0; first < kept && !is_suppressed; first += KeptBoxes::kGroup) {
      const int64_t end = first + KeptBoxes::kGroup;
      if (!rule.rotated && end <= std::min(kept, KeptBoxes::kMost) && kept_boxes.are_apart(first, box)) continue;
      is_suppressed = std::any_of(order + first, order + std::min(kept, end), overlaps);
    }
    if (is_suppressed) continue;
    kept_boxes.set(kept, box);
    order[kept++] = order[i];
  }
  return kept;
}

}  // namespace pith::kernels
