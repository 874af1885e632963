// The geometry of convolution and pooling on channels-last tensors.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "kernels/base/sizes.h"

namespace pith::kernels {

// Tap t of output o reads input o * stride - pad + t * dilation. The pad may be negative.
struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad = 0;

  struct Range {
    int64_t begin;
    int64_t end;
  };

  [[nodiscard]] int64_t position(int64_t o, int64_t tap = 0) const { return o * stride - pad + tap * dilation; }
  [[nodiscard]] bool contains(int64_t at) const { return static_cast<uint64_t>(at) < static_cast<uint64_t>(input); }

  // The taps of output o that fall on positions [low, high).
  [[nodiscard]] Range taps_within(int64_t o, int64_t low, int64_t high) const {
    const int64_t start = position(o);
    const int64_t begin = start >= low ? 0 : std::min(kernel, divide_up(low - start, dilation));
    const int64_t end = position(o, kernel - 1) < high ? kernel : divide_up(high - start, dilation);
    return {begin, std::max(begin, end)};
  }

  [[nodiscard]] Range taps_inside(int64_t o) const { return taps_within(o, 0, input); }

  // How many inputs lie under that many outputs.
  [[nodiscard]] int64_t reach(int64_t outputs) const { return (outputs - 1) * stride + (kernel - 1) * dilation + 1; }

  struct Part;
  [[nodiscard]] Part part(int64_t first_output, int64_t outputs) const;
  // The same for a transposed layer, where tap t of input i reaches output position(i, t).
  [[nodiscard]] Part transposed_part(int64_t first_output, int64_t outputs) const;
};

// Some outputs, as an axis of their own over just the inputs that they read.
struct WindowAxis::Part {
  WindowAxis axis;
  int64_t top;  // The first of those inputs.
};

inline WindowAxis::Part WindowAxis::part(int64_t first_output, int64_t outputs) const {
  const int64_t start = position(first_output);
  const int64_t top = std::clamp<int64_t>(start, 0, input);
  return {{std::clamp(start + reach(outputs), top, input) - top, outputs, kernel, stride, dilation, top - start}, top};
}

inline WindowAxis::Part WindowAxis::transposed_part(int64_t first_output, int64_t outputs) const {
  const int64_t top = std::clamp<int64_t>(divide_up(first_output - position(0, kernel - 1), stride), 0, input - 1);
  const int64_t bottom = std::clamp(divide_up(first_output + outputs + pad, stride), top + 1, input);
  return {{bottom - top, outputs, kernel, stride, dilation, pad + first_output - top * stride}, top};
}

// Depth, height and width. With fewer dimensions, the leading axes keep their defaults.
struct Window {
  int64_t batch = 1;
  std::array<WindowAxis, 3> axes;
  // The lines of a 2-D input may lie in a ring: line n is then in slot (start + n) % lines.
  struct Ring {
    int64_t start = 0;
    int64_t lines = 0;
  } ring;

  [[nodiscard]] int64_t taps() const { return axes[0].kernel * axes[1].kernel * axes[2].kernel; }
  [[nodiscard]] int64_t output_lines() const { return batch * axes[0].output * axes[1].output; }
  [[nodiscard]] int64_t output_pixels() const { return output_lines() * axes[2].output; }

  // Whether each output pixel reads just the input pixel of the same number.
  [[nodiscard]] bool is_pointwise() const {
    return ring.start == 0 && std::ranges::all_of(axes, [](const WindowAxis& axis) {
             return axis.kernel == 1 && axis.stride == 1 && axis.pad == 0 && axis.input == axis.output;
           });
  }

  // A row of output pixels along the width.
  struct Line {
    int64_t image;
    int64_t z;
    int64_t y;
  };

  [[nodiscard]] Line line(int64_t number) const {
    const int64_t plane = number / axes[1].output;
    return {plane / axes[0].output, plane % axes[0].output, number % axes[1].output};
  }

  // The number of the first input pixel in the row that these taps read. Both are inside the input.
  [[nodiscard]] int64_t input_row(const Line& at, int64_t tap_z, int64_t tap_y) const {
    const int64_t plane = at.image * axes[0].input + axes[0].position(at.z, tap_z);
    int64_t row = plane * axes[1].input + axes[1].position(at.y, tap_y) + ring.start;
    if (row >= ring.lines) row -= ring.lines;
    return row * axes[2].input;
  }
};

}  // namespace pith::kernels
