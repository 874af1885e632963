// Choosing the best boxes.
#pragma once

#include "kernels/base/threads.h"

namespace pith::kernels {

struct Suppression {
  int64_t most_boxes;
  float most_overlap;
  float least_score;  // Exclusive.
  bool centered;      // Boxes are x, y, width and height, instead of two corners.
  bool rotated;       // They are x, y, length, width, and the cosine and sine of the heading.

  [[nodiscard]] int64_t box_floats() const { return rotated ? 6 : 4; }
};

// Leaves the boxes that stay at the start of `order`, best first, and returns how many. `order` has room for `count`.
int64_t suppress(const Machine& machine, const Suppression& rule, int64_t count, const float* boxes,
                 const float* scores, int64_t* order);

}  // namespace pith::kernels
