#include "kernels/dense/depthwise_sliding.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/depthwise_sliding.cc"
#include <hwy/foreach_target.h>

#include "kernels/base/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

template <int kLines>
void slide_lines(const Convolution& job, Window::Line line) {
  constexpr int kRows = kLines + 2;
  constexpr int64_t kBlock = 2 * kLanes;
  const WindowAxis down = job.window.axes[1];
  const WindowAxis across = job.window.axes[2];
  const int64_t channels = job.shape.outputs;
  const int64_t output_line = across.output * channels;
  const int64_t first = (line.image * down.output + line.y) * output_line;
  const Vec low = splat(job.epilogue.bounds().low);
  const Vec high = splat(job.epilogue.bounds().high);
  const float* rows[kRows];
  hn::Mask<Tag> is_inside[kRows];
  for (int i = 0; i < kRows; ++i) {
    const bool inside = down.contains(down.position(line.y, i));
    rows[i] = job.input + (inside ? job.window.input_row(line, 0, i) * channels : 0);
    is_inside[i] = hn::FirstN(kTag, inside ? kLanes : 0);
  }

  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    const float* packed = job.packed + channel / kBlock * kBlock * 10 + channel % kBlock;
    const Vec bias = load(packed);
    Vec weights[3][3];
    for (int tap = 0; tap < 9; ++tap) weights[tap / 3][tap % 3] = load(packed + (1 + tap) * kBlock);
    // Each column of inputs completes one output, adds to the next, and starts a third.
    Vec complete[kLines];
    Vec next[kLines];
    Vec third[kLines];
    for (int l = 0; l < kLines; ++l) next[l] = third[l] = bias;
    const auto take_column = [&](int64_t x) HWY_ATTR {
      Vec column[kRows];
      for (Vec& value : column) value = hn::Zero(kTag);
      if (HWY_LIKELY(across.contains(x))) {
        for (int i = 0; i < kRows; ++i)
          column[i] = hn::MaskedLoad(is_inside[i], kTag, rows[i] + x * channels + channel);
      }
      for (int l = 0; l < kLines; ++l) {
        const auto with_taps = [&](Vec sum, int tap) HWY_ATTR {
          for (int i = 0; i < 3; ++i) sum = hn::MulAdd(column[l + i], weights[i][tap], sum);
          return sum;
        };
        complete[l] = with_taps(next[l], 2);
        next[l] = with_taps(third[l], 1);
        third[l] = with_taps(bias, 0);
      }
    };
    take_column(across.position(0));
    take_column(across.position(0, 1));
    float* output = job.output + first + channel;
    HWY_UNROLL(1)
    for (int64_t x = 0; x < across.output; ++x, output += channels) {
      take_column(across.position(0, 2) + x);
      for (int l = 0; l < kLines; ++l)
        store_up_to(clamp(complete[l], low, high), output + l * output_line, channels - channel);
    }
  }
  job.epilogue.finish(job.machine.cpu, {kLines * across.output, channels, channels}, job.output, first);
}

void slide_pair([[maybe_unused]] const Convolution& job, [[maybe_unused]] Window::Line line) {
  if constexpr (kLanes * sizeof(float) == kAlignment)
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
