#include "kernels/tensor/pad.h"

#include <algorithm>
#include <cstring>
#include <utility>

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

constexpr int64_t kBytesAtOnce = 16384;  // Of the output, which then gets its margins while it is in the L1 cache.
constexpr int64_t kShortMargin = 8;      // Elements. Up to here a margin is filled column by column.

void copy_pieces(int64_t count, int64_t bytes, const std::byte* from, int64_t from_step, std::byte* to,
                 int64_t to_step) {
  const auto copy = [&](auto size) {
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * to_step, from + i * from_step, size);
  };
  if (bytes == 1) return copy(std::integral_constant<size_t, 1>());
  if (bytes == 4) return copy(std::integral_constant<size_t, 4>());
  copy(static_cast<size_t>(bytes));
}

struct Padder {
  PadMode mode;
  std::span<const PaddedAxis> axes;  // Without the trailing axes that stay as they are.
  int64_t element_bytes;
  const void* value;
  int64_t input_step[kMaxRank];  // In bytes.
  int64_t output_step[kMaxRank];

  // Pads `count` consecutive slices. The last axis takes many at once, since its margins may be single elements.
  void write(size_t depth, int64_t count, const std::byte* input, std::byte* output) const {
    const PaddedAxis& axis = axes[depth];
    const int64_t step = output_step[depth];
    const int64_t slice = axis.output() * step;
    const int64_t first = std::clamp<int64_t>(axis.before, 0, axis.output());
    const int64_t end = std::clamp<int64_t>(axis.before + axis.input, first, axis.output());
    for (int64_t i = 0; i < count && end > first; ++i) {
      const std::byte* from = input + (i * axis.input + first - axis.before) * input_step[depth];
      std::byte* to = output + i * slice + first * step;
      if (depth + 1 == axes.size()) {
        std::memcpy(to, from, static_cast<size_t>((end - first) * step));
        continue;
      }
      const int64_t most = std::max<int64_t>(kBytesAtOnce / step, 1);
      for (int64_t j = 0; j < end - first; j += most)
        write(depth + 1, std::min(most, end - first - j), from + j * input_step[depth], to + j * step);
    }

    for (const auto& [from, to] : {std::pair<int64_t, int64_t>(0, first), {end, axis.output()}}) {
      if (mode == PadMode::kConstant && (to - from) * step > kShortMargin * element_bytes) {
        for (int64_t i = 0; i < count; ++i)
          fill(value, element_bytes, (to - from) * step / element_bytes, output + i * slice + from * step);
      } else if (mode == PadMode::kConstant) {
        for (int64_t at = from * step; at < to * step; at += element_bytes)
          copy_pieces(count, element_bytes, static_cast<const std::byte*>(value), 0, output + at, slice);
      } else {
        for (int64_t i = from; i < to; ++i) {
          copy_pieces(count, step, output + (first + source_of(mode, i - first, end - first)) * step, slice,
                      output + i * step, slice);
        }
      }
    }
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
  padder.write(0, 1, static_cast<const std::byte*>(input), static_cast<std::byte*>(output));
}

}  // namespace pith::kernels
