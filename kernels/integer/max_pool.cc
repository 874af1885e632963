#include "kernels/integer/max_pool.h"

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer/max_pool.cc"
#include <hwy/foreach_target.h>

#include "kernels/base/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

// The lines under the window are first taken into one, `column_maxima`, which is flat work however few channels there
// are. A vector may then hang over a pixel's channels, since the next pixel of the line is written after it.
void pool_byte_line(const Pooling& pooling, int32_t offset, int64_t number, const uint8_t* input, uint8_t* output,
                    uint8_t* column_maxima) {
  constexpr hn::Repartition<uint8_t, Tag> kBytes;
  constexpr int64_t kStep = 4 * kLanes;
  const Window& window = pooling.window;
  const Window::Line line = window.line(number);
  const WindowAxis across = window.axes[2];
  const int64_t channels = pooling.channels;
  const auto planes = window.axes[0].taps_inside(line.z);
  const auto lines = window.axes[1].taps_inside(line.y);
  const auto flip = hn::Set(kBytes, static_cast<uint8_t>(offset));
  std::memset(column_maxima, 0, static_cast<size_t>(across.input * channels));
  for (int64_t z = planes.begin; z < planes.end; ++z) {
    for (int64_t y = lines.begin; y < lines.end; ++y) {
      const uint8_t* row = input + window.input_row(line, z, y) * channels;
      HWY_UNROLL(1)
      for (int64_t i = 0; i < across.input * channels; i += kStep) {
        hn::StoreU(hn::Max(hn::LoadU(kBytes, column_maxima + i), hn::Xor(hn::LoadU(kBytes, row + i), flip)), kBytes,
                   column_maxima + i);
      }
    }
  }
  for (int64_t x = 0; x < across.output; ++x) {
    const auto taps = across.taps_inside(x);
    for (int64_t c = 0; c < channels; c += kStep) {
      auto largest = hn::Zero(kBytes);
      HWY_UNROLL(1)
      for (int64_t tap = taps.begin; tap < taps.end; ++tap)
        largest = hn::Max(largest, hn::LoadU(kBytes, column_maxima + across.position(x, tap) * channels + c));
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

int64_t max_pool_scratch_bytes(const Machine& machine, const Pooling& pooling) {
  return machine.threads->count() * padded_bytes<uint8_t>(pooling.window.axes[2].input * pooling.channels);
}

void max_pool_bytes(const Machine& machine, const Pooling& pooling, int32_t offset, const uint8_t* input,
                    uint8_t* output, std::byte* scratch) {
  const int64_t line_bytes = pooling.window.axes[2].output * pooling.channels;
  const int64_t thread_bytes = max_pool_scratch_bytes(machine, pooling) / machine.threads->count();
  const auto work = [&](int thread, int64_t begin, int64_t end) {
    auto* own = reinterpret_cast<uint8_t*>(scratch + thread * thread_bytes);
    for (int64_t line = begin; line < end && !machine.is_stopped(); ++line)
      PITH_SIMD(machine.cpu, pool_byte_line)(pooling, offset, line, input, output + line * line_bytes, own);
  };
  machine.threads->for_ranges(pooling.window.output_lines(), line_bytes / 4, work);
}

}  // namespace pith::kernels
#endif
