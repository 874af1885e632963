#include "kernels/tensor/pad.h"

#include <algorithm>
#include <cstring>

#include "kernels/base/sizes.h"
#include "kernels/tensor/copy.h"

namespace pith::kernels {
namespace {

// Which of `size` elements stands at `position`, outside them.
int64_t source_of(PadMode mode, int64_t position, int64_t size) {
  if (mode == PadMode::kEdge || size == 1) return std::clamp<int64_t>(position, 0, size - 1);
  const int64_t period = mode == PadMode::kWrap ? size : 2 * (size - 1);
  const int64_t phase = position - divide_down(position, period) * period;
  return phase < size ? phase : period - phase;
}

struct Padder {
  PadMode mode;
  std::span<const PaddedAxis> axes;  // Without the trailing axes that stay as they are.
  int64_t element_bytes;
  const void* value;
  int64_t input_step[kMaxRank];  // In bytes.
  int64_t output_step[kMaxRank];

  void write(size_t depth, const std::byte* input, std::byte* output) const {
    const PaddedAxis& axis = axes[depth];
    const int64_t step = output_step[depth];
    const int64_t first = std::clamp<int64_t>(axis.before, 0, axis.output());
    const int64_t end = std::clamp<int64_t>(axis.before + axis.input, first, axis.output());
    if (depth + 1 < axes.size()) {
      for (int64_t i = first; i < end; ++i) {
        write(depth + 1, input + (i - axis.before) * input_step[depth], output + i * step);
      }
    } else if (end > first) {
      std::memcpy(output + first * step, input + (first - axis.before) * step,
                  static_cast<size_t>((end - first) * step));
    }

    const auto margin = [&](int64_t from, int64_t to) {
      if (mode == PadMode::kConstant) {
        fill(value, element_bytes, (to - from) * step / element_bytes, output + from * step);
        return;
      }
      for (int64_t i = from; i < to; ++i) {
        std::memcpy(output + i * step, output + (first + source_of(mode, i - first, end - first)) * step,
                    static_cast<size_t>(step));
      }
    };
    margin(0, first);
    margin(end, axis.output());
  }
};

}  // namespace

void pad(PadMode mode, std::span<const PaddedAxis> axes, int64_t element_bytes, const void* value, const void* input,
         void* output) {
  int64_t block = element_bytes;
  for (; !axes.empty() && axes.back().before == 0 && axes.back().after == 0; axes = axes.first(axes.size() - 1)) {
    block *= axes.back().input;
  }
  if (axes.empty()) {
    std::memcpy(output, input, static_cast<size_t>(block));
    return;
  }
  Padder padder = {mode, axes, element_bytes, value, {}, {}};
  int64_t input_step = block;
  int64_t output_step = block;
  for (size_t i = axes.size(); i-- > 0;) {
    padder.input_step[i] = input_step;
    padder.output_step[i] = output_step;
    input_step *= axes[i].input;
    output_step *= axes[i].output();
  }
  padder.write(0, static_cast<const std::byte*>(input), static_cast<std::byte*>(output));
}

}  // namespace pith::kernels
