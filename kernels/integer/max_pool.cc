#include "kernels/integer/max_pool.h"

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer/max_pool.cc"
#include <hwy/foreach_target.h>

#include "kernels/base/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

// A vector may hang over a pixel's channels, since the next pixel of the line is written after it.
void pool_byte_line(const Pooling& pooling, int32_t offset, int64_t number, const uint8_t* input, uint8_t* output) {
  constexpr hn::Repartition<uint8_t, Tag> kBytes;
  constexpr int64_t kStep = 4 * kLanes;
  const Window& window = pooling.window;
  const Window::Line line = window.line(number);
  const WindowAxis across = window.axes[2];
  const int64_t channels = pooling.channels;
  const auto planes = window.axes[0].taps_inside(line.z);
  const auto lines = window.axes[1].taps_inside(line.y);
  const auto flip = hn::Set(kBytes, static_cast<uint8_t>(offset));
  for (int64_t x = 0; x < across.output; ++x) {
    const auto taps = across.taps_inside(x);
    for (int64_t c = 0; c < channels; c += kStep) {
      auto largest = hn::Zero(kBytes);
      for (int64_t z = planes.begin; z < planes.end; ++z) {
        for (int64_t y = lines.begin; y < lines.end; ++y) {
          const uint8_t* row = input + window.input_row(line, z, y) * channels + c;
          HWY_UNROLL(1)
          for (int64_t tap = taps.begin; tap < taps.end; ++tap)
            largest = hn::Max(largest, hn::Xor(hn::LoadU(kBytes, row + across.position(x, tap) * channels), flip));
        }
      }
      const int64_t room = (across.output - x) * channels - c;
      uint8_t tail[kStep];
      hn::StoreU(hn::Xor(largest, flip), kBytes, room >= kStep ? output + x * channels + c : tail);
      if (room < kStep) std::memcpy(output + x * channels + c, tail, static_cast<size_t>(room));
    }
  }
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {

void max_pool_bytes(const Machine& machine, const Pooling& pooling, int32_t offset, const uint8_t* input,
                    uint8_t* output) {
  const int64_t line_bytes = pooling.window.axes[2].output * pooling.channels;
  machine.threads->for_ranges(pooling.window.output_lines(), line_bytes / 4, [&](int, int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end && !machine.is_stopped(); ++line)
      PITH_SIMD(machine.cpu, pool_byte_line)(pooling, offset, line, input, output + line * line_bytes);
  });
}

}  // namespace pith::kernels
#endif
