#include "kernels/layer/phases.h"

#include <numeric>

#include "kernels/tensor/copy.h"

namespace pith::kernels {
namespace {

// Taps this far apart reach the same outputs.
int64_t tap_period(const WindowAxis& axis) { return axis.stride / std::gcd(axis.stride, axis.dilation); }
int64_t phases_along(const WindowAxis& axis) { return std::min(axis.kernel, tap_period(axis)); }

}  // namespace

int64_t phase_count(const Window& transposed) {
  return phases_along(transposed.axes[0]) * phases_along(transposed.axes[1]) * phases_along(transposed.axes[2]);
}

bool reaches_every_output(const Window& transposed) {
  return std::ranges::all_of(transposed.axes, [](const WindowAxis& axis) { return phases_along(axis) == axis.stride; });
}

Phase::Phase(const FilterShape& whole_shape, const Window& transposed, int64_t number)
    : shape(whole_shape), window(transposed), whole_shape_(whole_shape), transposed_(transposed) {
  for (size_t i = 3; i-- > 0;) {
    const WindowAxis& axis = transposed.axes[i];
    const int64_t first_tap = number % phases_along(axis);
    number /= phases_along(axis);
    const int64_t taps = divide_up(axis.kernel - first_tap, tap_period(axis));
    const int64_t dilation = axis.dilation / std::gcd(axis.stride, axis.dilation);
    const int64_t origin = axis.position(0, first_tap);
    const int64_t skipped = divide_up(-origin, axis.stride);
    shape.kernel[i] = taps;
    last_tap_[i] = first_tap + (taps - 1) * tap_period(axis);
    first_output_[i] = origin + skipped * axis.stride;
    const int64_t outputs = std::max<int64_t>(0, divide_up(axis.output - first_output_[i], axis.stride));
    window.axes[i] = {axis.input, outputs, taps, 1, dilation, (taps - 1) * dilation - skipped};
  }
}

void Phase::take_weights(const Cpu& cpu, int64_t element_bytes, const void* whole, void* own) const {
  CopyWalk walk;
  walk.add_outer(shape.group_inputs, {1, 1});
  int64_t from = shape.group_inputs;
  int64_t to = from;
  int64_t start = 0;
  for (size_t i = 3; i-- > 0;) {
    walk.add_outer(shape.kernel[i], {-from * tap_period(transposed_.axes[i]), to});
    start += last_tap_[i] * from;
    from *= whole_shape_.kernel[i];
    to *= shape.kernel[i];
  }
  walk.add_outer(shape.outputs, {from, to});
  Threads alone;
  strided_copy({cpu, &alone}, walk, element_bytes, static_cast<const std::byte*>(whole) + start * element_bytes, own);
}

void Phase::place(const Machine& machine, int64_t element_bytes, const void* result, void* output) const {
  CopyWalk walk;
  walk.add_outer(shape.outputs, {1, 1});
  int64_t from = shape.outputs;
  int64_t to = from;
  int64_t start = 0;
  for (size_t i = 3; i-- > 0;) {
    walk.add_outer(window.axes[i].output, {from, to * transposed_.axes[i].stride});
    start += first_output_[i] * to;
    from *= window.axes[i].output;
    to *= transposed_.axes[i].output;
  }
  walk.add_outer(window.batch, {from, to});
  strided_copy(machine, walk, element_bytes, result, static_cast<std::byte*>(output) + start * element_bytes);
}

}  // namespace pith::kernels
