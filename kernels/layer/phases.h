// A transposed convolution is one ordinary convolution for each set of outputs that share their taps.
#pragma once

#include "kernels/layer/method.h"

namespace pith::kernels {

int64_t phase_count(const Window& transposed);
bool reaches_every_output(const Window& transposed);

class Phase {
 public:
  // It keeps both references.
  Phase(const FilterShape& whole_shape, const Window& transposed, int64_t number);

  // Copies its taps out of the whole layer's weights.
  void take_weights(const Cpu& cpu, int64_t element_bytes, const void* whole, void* own) const;
  // Spreads its dense result over the whole layer's output.
  void place(const Machine& machine, int64_t element_bytes, const void* result, void* output) const;
  [[nodiscard]] const std::array<int64_t, 3>& first_output() const { return first_output_; }

  FilterShape shape;
  Window window;  // Of the ordinary convolution, whose taps are in reverse order.

 private:
  const FilterShape& whole_shape_;
  const Window& transposed_;
  std::array<int64_t, 3> last_tap_{};      // Which of the original taps is its first.
  std::array<int64_t, 3> first_output_{};  // Its outputs lie a stride apart from here.
};

}  // namespace pith::kernels
