#include "kernels/dense/depthwise_sliding.h"

#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/depthwise_sliding.cc"
#include <hwy/foreach_target.h>

#include "kernels/base/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

[[maybe_unused]] constexpr int64_t kBlock = 2 * kLanes;  // Of the packed weights, in channels.
constexpr int64_t kLineFloats = kAlignment / sizeof(float);
// A pass along the lines takes a whole cache line of each pixel, or the rest of it would be fetched again.
constexpr int kVectors = kLanes == kLineFloats ? 1 : 2;
alignas(kAlignment) [[maybe_unused]] constexpr float kPadding[kLineFloats] = {};

// One pass along kLines lines of the output. Each column of inputs completes one output, adds to the next, and starts a
// third.
template <int kLines>
class Pass {
 public:
  static constexpr int kRows = kLines + 2;

  HWY_INLINE Pass(const float* packed, Bounds bounds)
      : packed_(packed), low_(splat(bounds.low)), high_(splat(bounds.high)) {
    for (int v = 0; v < kVectors; ++v) {
      for (int l = 0; l < kLines; ++l) next_[v][l] = third_[v][l] = load(packed + v * kLanes);
    }
    for (int i = 0; kVectors == 1 && i < 10; ++i) held_[i] = load(packed + i * kBlock);
  }

  // Calls give(line, vector, result) for the outputs that the column completes.
  template <typename Give>
  HWY_INLINE void take(const float* const (&column)[kRows], const Give& give) {
    HWY_UNROLL(2)
    for (int v = 0; v < kVectors; ++v) {
      Vec x[kRows];
      for (int i = 0; i < kRows; ++i) x[i] = load(column[i] + v * kLanes);
      const auto add_taps = [&](Vec(&sums)[kLines], int tap) HWY_ATTR {
        for (int i = 0; i < 3; ++i) {
          const Vec weight = packed(1 + 3 * i + tap, v);
          for (int l = 0; l < kLines; ++l) sums[l] = hn::MulAdd(x[l + i], weight, sums[l]);
        }
      };
      add_taps(next_[v], 2);
      for (int l = 0; l < kLines; ++l) give(l, v, clamp(next_[v][l], low_, high_));
      add_taps(third_[v], 1);
      for (int l = 0; l < kLines; ++l) next_[v][l] = std::exchange(third_[v][l], packed(0, v));
      add_taps(third_[v], 0);
      keep_order();
    }
  }

  // The same for a column of padding.
  template <typename Give>
  HWY_INLINE void skip(const Give& give) {
    for (int v = 0; v < kVectors; ++v) {
      for (int l = 0; l < kLines; ++l)
        give(l, v, clamp(std::exchange(next_[v][l], std::exchange(third_[v][l], packed(0, v))), low_, high_));
    }
  }

 private:
  // Sixteen registers have no room for the weights.
  [[nodiscard]] HWY_INLINE Vec packed(int row, int vector) const {
    return kVectors == 1 ? held_[row] : load(packed_ + row * kBlock + vector * kLanes);
  }

  const float* packed_;
  Vec low_;
  Vec high_;
  Vec held_[10];
  Vec next_[kVectors][kLines];
  Vec third_[kVectors][kLines];
};

template <int kLines>
HWY_NOINLINE void slide_lines(const Convolution& job, Window::Line line) {
  constexpr int kRows = kLines + 2;
  const WindowAxis down = job.window.axes[1];
  const WindowAxis across = job.window.axes[2];
  const int64_t channels = job.shape.outputs;
  const int64_t output_line = across.output * channels;
  const int64_t first = (line.image * down.output + line.y) * output_line;
  const int64_t begin = std::clamp<int64_t>(across.pad - 2, -2, across.output);  // The outputs that a column completes.
  const int64_t end = std::min(across.output, across.input + across.pad - 2);
  const float* rows[kRows];
  int64_t steps[kRows];
  for (int i = 0; i < kRows; ++i) {
    const bool is_inside = down.contains(down.position(line.y, i));
    rows[i] = is_inside ? job.input + (job.window.input_row(line, 0, i) + across.position(begin, 2)) * channels : nullptr;
    steps[i] = is_inside ? channels : 0;
  }

  for (int64_t channel = 0; channel < channels; channel += kVectors * kLanes) {
    Pass<kLines> pass(job.packed + channel / kBlock * kBlock * 10 + channel % kBlock, job.epilogue.bounds());
    const int64_t left = channels - channel;
    float* output = job.output + first + channel;
    const auto give = [&](int l, int v, Vec y) HWY_ATTR {
      if (left > v * kLanes) store_up_to(y, output + l * output_line + v * kLanes, left - v * kLanes);
    };
    // The column that completes output x is two further on. What comes before the first output lands in its place.
    int64_t x = -2;
    const auto skip_until = [&](int64_t last) HWY_ATTR {
      HWY_UNROLL(1)
      for (; x < last; output += x++ >= 0 ? channels : 0) pass.skip(give);
    };
    skip_until(begin);
    const float* column[kRows];
    for (int i = 0; i < kRows; ++i) column[i] = steps[i] != 0 ? rows[i] + channel : kPadding;
    const auto take_columns = [&](int64_t count, int64_t stride, const auto& write) HWY_ATTR {
      HWY_UNROLL(1)
      for (x += count; count > 0; --count, output += stride) {
        pass.take(column, write);
        for (int i = 0; i < kRows; ++i) column[i] += steps[i];
      }
    };
    HWY_UNROLL(1)
    while (x < end) {
      const int64_t count = (x < 0 ? std::min<int64_t>(end, 0) : end) - x;
      const int64_t stride = x < 0 ? 0 : channels;
      if (left < kLineFloats) {
        take_columns(count, stride, give);
      } else {
        take_columns(count, stride,
                     [&](int l, int v, Vec y) HWY_ATTR { store(y, output + l * output_line + v * kLanes); });
      }
    }
    skip_until(across.output);
  }
  job.epilogue.finish(job.machine.cpu, {kLines * across.output, channels, channels}, job.output, first);
}

void slide_pair([[maybe_unused]] const Convolution& job, [[maybe_unused]] Window::Line line) {
  if constexpr (kVectors * kLanes == kLineFloats)
    (line.y + 1 < job.window.axes[1].output ? slide_lines<2> : slide_lines<1>)(job, line);
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {

void slide_depthwise(const Convolution& job) {
  const int64_t pairs = divide_up(job.window.axes[1].output, 2);
  job.machine.for_tasks(job.window.batch * pairs, [&](int, int64_t task) {
    PITH_SIMD(job.machine.cpu, slide_pair)(job, {task / pairs, 0, task % pairs * 2});
  });
}

}  // namespace pith::kernels
#endif
