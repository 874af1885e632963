// Keeps track of the input lines that a window slides over, where only the last few are held.
#pragma once

#include "kernels/base/window.h"

namespace pith::kernels {

class LineRing {
 public:
  LineRing() = default;
  explicit LineRing(int64_t slots) : slots_(slots) {}

  // Calls fill(first line, count, slot) for the lines that a part lacks. Parts come from the top down.
  template <typename Fill>
  void advance(const WindowAxis::Part& part, const Fill& fill) {
    if (part.top >= end_) {
      end_ = part.top;
      // A first part that padding cuts short ends in the last slot, so that the ring's end splits no later one.
      first_ = part.axis.kernel > 1 ? part.top + part.axis.input - slots_ : part.top;
    }
    for (const int64_t bottom = part.top + part.axis.input; end_ < bottom;) {
      const int64_t slot = from(end_).start;
      const int64_t count = std::min(bottom - end_, slots_ - slot);
      fill(end_, count, slot);
      end_ += count;
    }
  }

  [[nodiscard]] Window::Ring from(int64_t line) const { return {(line - first_) % slots_, slots_}; }

 private:
  int64_t slots_ = 1;
  int64_t first_ = 0;  // A line that went into slot 0, or would have.
  int64_t end_ = 0;
};

}  // namespace pith::kernels
