#include "kernels/integer/widening.h"

#include "kernels/base/line_ring.h"
#include "kernels/integer/methods.h"

namespace pith::kernels {

Widening::Widening(const Window& window, int64_t input_channels, int64_t output_channels, int64_t kernel_scratch_bytes)
    : window_(window), images_(window.batch), kernel_scratch_bytes_(round_up(kernel_scratch_bytes, kAlignment)) {
  constexpr int64_t kBandPixels = 96;
  if (window.is_pointwise()) {
    images_ = 1;
    window_ = {};
    window_.axes[1].input = window_.axes[1].output = window.output_pixels();
  }
  window_.batch = 1;
  const auto& [deep, down, across] = window_.axes;
  is_volume_ = deep.input != 1 || deep.output != 1 || deep.kernel != 1 || deep.pad != 0;
  down_ = is_volume_ ? WindowAxis{} : down;
  input_line_ = (is_volume_ ? deep.input * down.input : 1) * across.input * input_channels;
  output_line_ = (is_volume_ ? deep.output * down.output : 1) * across.output * output_channels;
  // A kernel without weights across channels gains nothing from more than two lines, and then stays in the first-level
  // cache.
  band_lines_ = std::min(down_.output, window.is_pointwise() ? kBandPixels : 2 * divide_up(1024, output_line_));
  ring_lines_ = std::clamp<int64_t>(down_.input, 1, down_.reach(band_lines_));
}

int64_t Widening::thread_bytes() const {
  return padded_bytes<float>(ring_lines_ * input_line_) + padded_bytes<float>(band_lines_ * output_line_) +
         kernel_scratch_bytes_;
}

void Widening::run(const Machine& machine, const Operands& operands, Call call, const void* context) const {
  const int64_t strips = std::min<int64_t>(machine.threads->count(), down_.output);
  machine.threads->for_tasks(images_ * strips, [&](int thread, int64_t task) {
    Threads alone;
    const Machine own = machine.with(alone);
    std::byte* scratch = operands.scratch + thread * thread_bytes();
    auto* ring = take<float>(scratch, ring_lines_ * input_line_);
    auto* results = take<float>(scratch, band_lines_ * output_line_);
    const int64_t image = task / strips;
    const int64_t end = down_.output * (task % strips + 1) / strips;
    LineRing held(ring_lines_);
    for (int64_t line = down_.output * (task % strips) / strips; line < end && !machine.is_stopped();
         line += band_lines_) {
      const WindowAxis::Part part = down_.part(line, std::min(band_lines_, end - line));
      held.advance(part, [&](int64_t first, int64_t count, int64_t slot) {
        // The bytes may lie in a ring of their own, and so come in two pieces.
        const Window::Ring& given = window_.ring;
        const int64_t unwrapped =
            given.lines > 0 ? std::clamp<int64_t>(given.lines - given.start - first, 0, count) : count;
        const auto widen = [&](int64_t from, int64_t lines, int64_t to) {
          if (lines > 0)
            dequantize(machine.cpu, operands.from, lines * input_line_, operands.input + from * input_line_,
                       ring + to * input_line_);
        };
        widen(image * down_.input + given.start + first, unwrapped, slot);
        widen(given.start + first + unwrapped - given.lines, count - unwrapped, slot + unwrapped);
      });
      const int64_t offset = (image * down_.output + line) * output_line_;
      const bool quantizes = operands.to.is_quantized();
      Piece piece = {own, window_, ring, quantizes ? results : static_cast<float*>(operands.output) + offset, scratch};
      if (!is_volume_) {
        piece.window.axes[1] = part.axis;
        piece.window.ring = held.from(part.top);
      }
      call(context, piece);
      if (!quantizes) continue;
      uint8_t* quantized = static_cast<uint8_t*>(operands.output) + offset;
      quantize_quickly(machine.cpu, operands.to, part.axis.output * output_line_, results, quantized);
      apply_table(machine.cpu, operands.to, operands.table, {1, part.axis.output * output_line_, 0}, quantized);
    }
  });
}

}  // namespace pith::kernels
