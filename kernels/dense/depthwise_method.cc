// Depthwise convolution of any kernel size. Neighbouring output pixels share the input values that they load.
#include "kernels/dense/depthwise_sliding.h"
#include "kernels/dense/depthwise_weights.h"
#include "kernels/dense/methods.h"
#include "kernels/layer/costs.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/depthwise_method.cc"
#include <hwy/foreach_target.h>

#include "kernels/base/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

// A tile has eight sums. With 32 registers, a wide kernel takes fewer loads if they all lie along the line.
constexpr bool is_long_tile(int width) { return width == 7 && kLanes == 16; }
constexpr int64_t tile_pixels(int width) { return is_long_tile(width) ? 8 : 4; }
constexpr int64_t kChannels = depthwise_block(kLanes);

// A row of input under a row of taps.
struct TapRow {
  const float* input;
  int64_t weights;  // Offset within a block.
};

struct LineJob {
  WindowAxis axis;
  int64_t channels;
  int64_t input_stride;  // From pixel to pixel, as the next.
  int64_t output_stride;
  int64_t block_floats;
  const float* packed;
  const TapRow* rows;
  int64_t row_count;
  Bounds bounds;
  float* output;
};

// kWidth and kStride are the kernel's along the line, or zero if it has no copy of its own.
template <int kWidth, int kStride, bool kBorder, int kPixels, int kVectors>
HWY_INLINE void accumulate(const LineJob& job, const float* row, int64_t start, const float* weights,
                           Vec (&sums)[kPixels][kVectors]) {
  const auto pixel = [&](int64_t column, int vector) HWY_ATTR {
    if (kBorder && !job.axis.contains(start + column)) return hn::Zero(kTag);
    return load(row + (start + column) * job.input_stride + vector * kLanes);
  };
  if constexpr (kWidth == 0) {
    for (int64_t tap = 0; tap < job.axis.kernel; ++tap) {
      HWY_UNROLL(2)
      for (int v = 0; v < kVectors; ++v) {
        const Vec weight = load(weights + tap * kChannels + v * kLanes);
        HWY_UNROLL(4)
        for (int p = 0; p < kPixels; ++p) {
          sums[p][v] = hn::MulAdd(pixel(p * job.axis.stride + tap * job.axis.dilation, v), weight, sums[p][v]);
        }
      }
    }
  } else {
    HWY_UNROLL(2)
    for (int v = 0; v < kVectors; ++v) {
      HWY_UNROLL(16)
      for (int column = 0; column < (kPixels - 1) * kStride + kWidth; ++column) {
        const Vec x = pixel(column, v);
        HWY_UNROLL(8)
        for (int p = 0; p < kPixels; ++p) {
          const int tap = column - p * kStride;
          if (tap >= 0 && tap < kWidth)
            sums[p][v] = hn::MulAdd(x, load(weights + tap * kChannels + v * kLanes), sums[p][v]);
        }
      }
    }
  }
}

template <int kWidth, int kStride, bool kBorder, int kVectors>
HWY_INLINE void compute_tile(const LineJob& job, int64_t x, int64_t channel, const float* block) {
  constexpr int64_t kPixels = tile_pixels(kWidth);
  Vec sums[kPixels][kVectors];
  for (auto& pixel : sums) {
    for (int v = 0; v < kVectors; ++v) pixel[v] = load(block + v * kLanes);
  }
  const int64_t start = job.axis.position(x);
  HWY_UNROLL(1)
  for (int64_t i = 0; i < job.row_count; ++i) {
    accumulate<kWidth, kStride, kBorder>(job, job.rows[i].input + channel, start, block + job.rows[i].weights, sums);
  }
  HWY_UNROLL(8)
  for (int p = 0; p < kPixels; ++p) {
    if (kBorder && x + p >= job.axis.output) break;
    for (int v = 0; v < kVectors; ++v) {
      store_up_to(clamp(sums[p][v], splat(job.bounds.low), splat(job.bounds.high)),
                  job.output + (x + p) * job.output_stride + channel + v * kLanes,
                  kVectors == 2 ? kLanes : job.channels - channel);
    }
  }
}

// The channels after the last whole block are few, so all kernel sizes share one copy for them.
template <bool kBorder>
HWY_NOINLINE void compute_last_channels(const LineJob& job, int64_t x, int64_t channel, const float* block) {
  HWY_UNROLL(1)
  for (; channel < job.channels; channel += kLanes, block += kLanes)
    compute_tile<0, 0, kBorder, 1>(job, x, channel, block);
}

template <int kWidth, int kStride, bool kBorder>
HWY_INLINE void compute_pixels(const LineJob& job, const LineJob& shared, int64_t x) {
  const float* block = job.packed;
  int64_t channel = 0;
  if constexpr (is_long_tile(kWidth)) {
    HWY_UNROLL(1)
    for (; channel < job.channels; channel += kLanes)
      compute_tile<kWidth, kStride, kBorder, 1>(job, x, channel,
                                                block + channel / kChannels * job.block_floats + channel % kChannels);
  } else {
    for (; channel + kChannels <= job.channels; channel += kChannels, block += job.block_floats) {
      compute_tile<kWidth, kStride, kBorder, 2>(job, x, channel, block);
    }
    if (channel < job.channels) compute_last_channels<kBorder>(shared, x, channel, block);
  }
}

template <int kWidth, int kStride>
HWY_NOINLINE void compute_line(const LineJob& shared, int64_t begin, int64_t end) {
  constexpr int64_t kPixels = tile_pixels(kWidth);
  const LineJob job = shared;  // A copy, which the stores to the output cannot alias.
  for (int64_t x = begin; x < end; x += kPixels) {
    const int64_t last = x + kPixels - 1;
    if (job.axis.position(x) >= 0 && last < job.axis.output &&
        job.axis.position(last, job.axis.kernel - 1) < job.axis.input) {
      compute_pixels<kWidth, kStride, false>(job, shared, x);
    } else {
      compute_pixels<kWidth, kStride, true>(job, shared, x);
    }
  }
}

auto choose_line_function(const WindowAxis& axis) {
  const auto is = [&](int width, int stride) {
    return axis.kernel == width && axis.stride == stride && axis.dilation == 1;
  };
  if (is(3, 1)) return compute_line<3, 1>;
  // Wider vectors have the sliding kernel for the first two, and SSE2 is too rare to be worth the size of the rest.
  if constexpr (kLanes == 4) {
    if (is(3, 2)) return compute_line<3, 2>;
  }
  if constexpr (kLanes == 4 && HWY_TARGET != HWY_SSE2) {
    if (is(5, 1)) return compute_line<5, 1>;
  }
  if constexpr (HWY_TARGET != HWY_SSE2) {
    if (is(7, 1)) return compute_line<7, 1>;
  }
  return compute_line<0, 0>;
}

void run_piece(const Convolution& job, int64_t line_number, int64_t begin, int64_t end, std::byte* scratch) {
  const Window& window = job.window;
  const InputPart input = job.only_input();
  const Window::Line line = window.line(line_number);
  const auto planes = window.axes[0].taps_inside(line.z);
  const auto lines = window.axes[1].taps_inside(line.y);
  auto* rows = reinterpret_cast<TapRow*>(scratch);
  int64_t count = 0;
  for (int64_t z = planes.begin; z < planes.end; ++z) {
    for (int64_t y = lines.begin; y < lines.end; ++y) {
      const int64_t tap = (z * window.axes[1].kernel + y) * window.axes[2].kernel;
      rows[count++] = {input.data + window.input_row(line, z, y) * input.stride, (1 + tap) * kChannels};
    }
  }
  const int64_t stride = job.output_stride;
  const int64_t offset = line_number * window.axes[2].output * stride;
  const LineJob line_job = {window.axes[2],
                            input.channels,
                            input.stride,
                            stride,
                            (1 + window.taps()) * kChannels,
                            job.packed,
                            rows,
                            count,
                            job.epilogue.bounds(),
                            job.output + offset};
  choose_line_function(window.axes[2])(line_job, begin, end);
  job.epilogue.finish(job.machine.cpu, {end - begin, input.channels, stride}, job.output, offset + begin * stride);
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {
namespace {

bool supports(const Cpu& /*cpu*/, const Layer& layer) { return !layer.is_transposed && layer.shape.is_depthwise(); }

int64_t packed_bytes(const Cpu& cpu, const Layer& layer) {
  return round_up(layer.shape.outputs, depthwise_block(cpu.lanes())) * (1 + layer.shape.taps()) *
         int64_t{sizeof(float)};
}

void pack(const Cpu& cpu, const Layer& layer, const Weights& weights, std::byte* /*workspace*/, std::byte* packed) {
  const FilterShape& shape = layer.shape;
  const int64_t width = depthwise_block(cpu.lanes());
  const int64_t taps = shape.taps();
  std::fill_n(packed, packed_bytes(cpu, layer), std::byte{});
  for (int64_t channel = 0; channel < shape.outputs; ++channel) {
    float* column = reinterpret_cast<float*>(packed) + depthwise_offset(width, taps, channel);
    if (weights.bias != nullptr) *column = weights.bias[channel];
    for (int64_t tap = 0; tap < taps; ++tap) column[(1 + tap) * width] = weights.floats[channel * taps + tap];
  }
}

int64_t thread_scratch_bytes(const FilterShape& shape) {
  return padded_bytes<int64_t>(2 * shape.kernel[0] * shape.kernel[1]);
}

int64_t scratch_bytes(const Machine& machine, const Layer& layer) {
  return machine.threads->count() * thread_scratch_bytes(layer.shape);
}

void run(const LayerRun& layer_run) {
  const Convolution job = Convolution::of(layer_run);
  if (can_slide(job.machine.cpu, job.window)) return slide_depthwise(job);
  constexpr int64_t kPiece = 512;  // Long lines, as in audio, are shared between threads too.
  const int64_t width = job.window.axes[2].output;
  const int64_t pieces = divide_up(width, kPiece);
  job.machine.for_tasks(job.window.output_lines() * pieces, [&](int thread, int64_t task) {
    const int64_t begin = task % pieces * kPiece;
    PITH_SIMD(job.machine.cpu, run_piece)(job, task / pieces, begin, std::min(width, begin + kPiece),
                                          job.scratch + thread * thread_scratch_bytes(job.shape));
  });
}

bool reads_parts(const Cpu& /*cpu*/, const Layer& /*layer*/, InputParts parts) { return parts.size() == 1; }

}  // namespace

const Method kDepthwiseMethod = {.name = "depthwise",
                                 .supports = supports,
                                 .cost = direct_cost,
                                 .packed_bytes = packed_bytes,
                                 .pack = pack,
                                 .scratch_bytes = scratch_bytes,
                                 .run = run,
                                 .suits_bands = true,
                                 .reads_parts = reads_parts,
                                 .writes_with_room = true,
                                 .pairs_lines = slides_on_pairs};

}  // namespace pith::kernels
#endif
