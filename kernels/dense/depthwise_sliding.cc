#include "kernels/dense/depthwise_sliding.h"

#include "kernels/dense/depthwise_weights.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/depthwise_sliding.cc"
#include <hwy/foreach_target.h>

#include "kernels/base/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kLineFloats = kAlignment / sizeof(float);
// A pass along the lines takes a whole cache line of each pixel, or the rest of it would be fetched again.
constexpr int kVectors = kLanes == kLineFloats ? 1 : 2;

// One pass along kLines lines of the output. A step takes the last kStride columns under one output, which completes
// that one, and adds them to the later ones that they lie under too.
template <int kSize, int kStride, int kLines>
class Pass {
 public:
  static constexpr int kRows = kSize + (kLines - 1) * kStride;
  static constexpr int kOpen = (kSize - 1) / kStride;  // Outputs that are begun between two steps.
  static constexpr int64_t kBlock = depthwise_block(kLanes);

  HWY_INLINE Pass(const float* packed, int64_t channel, Bounds bounds)
      : packed_(packed + depthwise_offset(kBlock, kSize * kSize, channel)), bounds_(bounds) {
    for (int i = 0; i < kHeld; ++i) held_[i] = load(packed_ + i * kBlock);
    for (int v = 0; v < kVectors; ++v) {
      for (auto& line : sums_[v]) {
        for (int i = 0; i < kOpen; ++i) line[i] = weight(0, v);
      }
    }
  }

  // has(column) says whether a column is inside the input, and at(row, column) where. Results go to
  // give(line, vector, result).
  template <typename Has, typename At, typename Give>
  HWY_INLINE void step(const Has& has, const At& at, const Give& give) {
    HWY_UNROLL(2)
    for (int v = 0; v < kVectors; ++v) {
      for (auto& line : sums_[v]) line[kOpen] = weight(0, v);
      HWY_UNROLL(2)
      for (int column = 0; column < kStride; ++column) {
        if (has(column)) add_column(v, kSize - kStride + column, [&](int row) { return at(row, column); });
      }
      for (int l = kLines - 1; l >= 0; --l) {
        give(l, v, clamp(sums_[v][l][0], splat(bounds_.low), splat(bounds_.high)));
        for (int i = 0; i < kOpen; ++i) {
          Vec later = sums_[v][l][i + 1];
          keep_in_register(later);  // Or the loop becomes a memmove, and the sums stay in memory.
          sums_[v][l][i] = later;
        }
      }
      keep_order();
    }
  }

 private:
  // The weights that stay in registers. Of sixteen there are none to spare, and of 32 not enough for all of 5x5.
  static constexpr int kHeld = kVectors == 1 ? std::min(1 + kSize * kSize, 18) : 0;

  template <typename At>
  HWY_INLINE void add_column(int vector, int last_tap, const At& at) {
    Vec x[kRows];
    for (int row = 0; row < kRows - kSize; ++row) x[row] = load(at(row) + vector * kLanes);
    HWY_UNROLL(5)
    for (int y = 0; y < kSize; ++y) {
      x[kRows - kSize + y] = load(at(kRows - kSize + y) + vector * kLanes);
      HWY_UNROLL(5)
      for (int i = 0; i <= kOpen; ++i) {
        if (i * kStride > last_tap) continue;
        const Vec factor = weight(1 + y * kSize + last_tap - i * kStride, vector);
        for (int l = 0; l < kLines; ++l)
          sums_[vector][l][i] = hn::MulAdd(x[y + l * kStride], factor, sums_[vector][l][i]);
      }
    }
  }

  // Row 0 is the bias.
  [[nodiscard]] HWY_INLINE Vec weight(int row, int vector) const {
    return row < kHeld ? held_[row] : load(packed_ + row * kBlock + vector * kLanes);
  }

  const float* packed_;
  Bounds bounds_;
  Vec held_[1 + kSize * kSize];
  Vec sums_[kVectors][kLines][kOpen + 1];
};

template <int kSize, int kStride, int kLines>
HWY_NOINLINE void slide_lines(const Convolution& job, Window::Line line) {
  using ThisPass = Pass<kSize, kStride, kLines>;
  constexpr int kRows = ThisPass::kRows;
  alignas(kAlignment) static constexpr float kPadding[kLineFloats] = {};
  const WindowAxis down = job.window.axes[1];
  const WindowAxis across = job.window.axes[2];
  const InputPart input = job.only_input();
  const int64_t channels = input.channels;
  const int64_t stride = job.output_stride;
  const int64_t first = (line.image * down.output + line.y) * across.output * stride;
  // The second of a pair may not exist. It is then written where the first is, and before that.
  const int64_t lines = std::min<int64_t>(kLines, down.output - line.y);
  const int64_t output_line = (lines - 1) * across.output * stride;
  // The step of output x starts at column x * kStride + start. Those from `begin` to `end` lie inside.
  const int64_t start = kSize - kStride - across.pad;
  const int64_t begin = std::max<int64_t>(0, divide_up(-start, kStride));
  const int64_t end = std::min(across.output, divide_down(across.input - start, kStride));
  const float* rows[kRows];
  int64_t steps[kRows];  // From column to column.
  for (int i = 0; i < kRows; ++i) {
    const bool is_inside = i < down.reach(lines) && down.contains(down.position(line.y, i));
    rows[i] = is_inside ? input.data + job.window.input_row(line, 0, i) * input.stride : kPadding;
    steps[i] = is_inside ? input.stride : 0;
  }

  for (int64_t channel = 0; channel < channels; channel += kLineFloats) {
    ThisPass pass(job.packed, channel, job.epilogue.bounds());
    const int64_t left = channels - channel;
    HWY_UNROLL(1)
    for (int64_t x = -ThisPass::kOpen; x < across.output;) {
      const int64_t at = x * kStride + start;
      float* output = job.output + first + channel + std::max<int64_t>(x, 0) * stride;
      if (x == begin && x < end && left >= kLineFloats) {
        const float* inputs[kRows];
        for (int i = 0; i < kRows; ++i) inputs[i] = rows[i] + at * steps[i];
        HWY_UNROLL(1)
        for (; x < end; ++x, output += stride) {
          pass.step([](int) { return true; }, [&](int row, int column) { return inputs[row] + column * steps[row]; },
                    [&](int l, int v, Vec y) HWY_ATTR { store(y, output + l * output_line + v * kLanes); });
          for (int i = 0; i < kRows; ++i) inputs[i] += kStride * steps[i];
        }
        continue;
      }
      pass.step([&](int column) { return across.contains(at + column); },
                [&](int row, int column) { return rows[row] + (at + column) * steps[row]; },
                [&](int l, int v, Vec y) HWY_ATTR {
                  if (x >= 0 && left > v * kLanes)
                    store_up_to(y, output + l * output_line + v * kLanes, left - v * kLanes);
                });
      ++x;
    }
    for (int i = 0; i < kRows; ++i) rows[i] += steps[i] != 0 ? kLineFloats : 0;
  }
  job.epilogue.finish(job.machine.cpu, {lines * across.output, channels, stride}, job.output, first);
}

void slide([[maybe_unused]] const Convolution& job, [[maybe_unused]] Window::Line line) {
  if constexpr (kVectors * kLanes == kLineFloats) {
    const WindowAxis& down = job.window.axes[1];
    if (down.kernel == 5) return (down.stride == 1 ? slide_lines<5, 1, 1> : slide_lines<5, 2, 1>)(job, line);
    if (down.stride == 2) return slide_lines<3, 2, 1>(job, line);
    slide_lines<3, 1, 2>(job, line);
  }
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {

void slide_depthwise(const Convolution& job) {
  const int64_t lines = slides_on_pairs(job.machine.cpu, job.window) ? 2 : 1;
  const int64_t bands = divide_up(job.window.axes[1].output, lines);
  job.machine.for_tasks(job.window.batch * bands, [&](int, int64_t task) {
    PITH_SIMD(job.machine.cpu, slide)(job, {task / bands, 0, task % bands * lines});
  });
}

}  // namespace pith::kernels
#endif
