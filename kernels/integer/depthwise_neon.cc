// Integer depthwise convolution on Arm, which multiplies and widens 16-bit lanes in one instruction. XNNPACK's kernel
// loads every input and weight again for each output, takes only signed bytes, and stops at 25 taps.
//
//   for each patch of the output       a few lines and columns
//     for each block of 16 channels    stage its input in L1, as words less the zero point, with zeros for padding
//       for each half of the block     its weights stay in registers, if it is 3x3
//         for each tile of 4 pixels    neighbours share their loads
//
// The packed weights of each 8 channels are their scales, their biases, and a vector of words for each tap.
#include "kernels/integer/methods.h"

#if !PITH_X86
#include <arm_neon.h>
#include <hwy/base.h>

#include <cstring>

#include "kernels/layer/costs.h"

namespace pith::kernels {
namespace {

constexpr int64_t kHalf = 8;  // Channels.
constexpr int64_t kBlock = 2 * kHalf;
constexpr int kTile = 4;  // Pixels.

int64_t half_bytes(const FilterShape& shape) { return kHalf * (8 + 2 * shape.taps()); }

// The largest patch, which a band of the layer never exceeds.
struct Patches {
  Patches(const Cpu& cpu, const Layer& layer) {
    constexpr int64_t kWidest = 32;  // Unless there are too few lines to fill the cache. Squares have the least margin.
    const auto& [deep, down, across] = layer.window.axes;
    const int64_t positions = costs_of(cpu).l1_bytes / 2 / (2 * kBlock);
    const int64_t widest = std::max(kWidest, down.kernel == 1 ? positions : 0) / across.stride;
    columns = round_up(divide_up(across.output, divide_up(across.output, widest)), kTile);
    pitch = across.reach(columns);
    // A far-reaching kernel outgrows the cache rather than stage its margin again for every line.
    const int64_t fitting = (positions / pitch - down.reach(1)) / down.stride + 1;
    lines = std::min(down.output, std::max(fitting, divide_up(down.reach(1), down.stride)));
    input_lines = down.reach(lines);
  }

  [[nodiscard]] int64_t thread_bytes(const FilterShape& shape) const {
    return padded_bytes<int16_t>(input_lines * pitch * kBlock) + padded_bytes<const uint8_t*>(input_lines) +
           padded_bytes<ptrdiff_t>(shape.taps());
  }

  int64_t columns = 0;
  int64_t lines = 0;
  int64_t pitch = 0;  // Staged positions in a line.
  int64_t input_lines = 0;
};

// The part of a patch's input that is not padding. The rest of the staged words stay zero from block to block.
struct Source {
  const uint8_t* const* lines;  // Null in the padding.
  ptrdiff_t line_count;
  ptrdiff_t pixels;
  ptrdiff_t stride;
  int16_t* staged;
  ptrdiff_t pitch;  // These two count words.
  ptrdiff_t second_half;
};

// `zeros` is a block of zero points. Given just one, Clang would spend an instruction to move each upper half down.
template <bool kIsSigned>
HWY_NOINLINE void stage(const Source& shared, ptrdiff_t channel, const uint8_t* zeros) {
  const Source source = shared;  // A copy, which the stores cannot alias.
  const uint8x16_t zero = vld1q_u8(zeros);
  const auto distances = [](uint8x8_t a, uint8x8_t b) {
    return kIsSigned ? vsubl_s8(vreinterpret_s8_u8(a), vreinterpret_s8_u8(b)) : vreinterpretq_s16_u16(vsubl_u8(a, b));
  };
  for (ptrdiff_t y = 0; y < source.line_count; ++y) {
    if (source.lines[y] == nullptr) continue;
    const uint8_t* from = source.lines[y] + channel;
    int16_t* to = source.staged + y * source.pitch;
    int16_t* second = to + source.second_half;
    const auto stage_pixels = [&]<int kCount> {
      uint8x16_t values[kCount];
      for (int i = 0; i < kCount; ++i, from += source.stride) values[i] = vld1q_u8(from);
      for (int i = 0; i < kCount; ++i, to += kHalf) vst1q_s16(to, distances(vget_low_u8(values[i]), vget_low_u8(zero)));
      for (int i = 0; i < kCount; ++i, second += kHalf)
        vst1q_s16(second, distances(vget_high_u8(values[i]), vget_high_u8(zero)));
    };
    HWY_UNROLL(1)
    for (auto left = static_cast<size_t>(source.pixels) / 4; left != 0; --left) stage_pixels.template operator()<4>();
    if ((source.pixels & 2) != 0) stage_pixels.template operator()<2>();
    if ((source.pixels & 1) != 0) stage_pixels.template operator()<1>();
  }
}

struct Sums {
  int32x4_t low;
  int32x4_t high;

  HWY_INLINE void add(int16x8_t x, int16x8_t weights) {
    low = vmlal_s16(low, vget_low_s16(x), vget_low_s16(weights));
    high = vmlal_s16(high, vget_high_s16(x), vget_high_s16(weights));
  }
};

// One patch, for any half of a block.
struct Patch {
  ptrdiff_t lines;
  ptrdiff_t columns;
  ptrdiff_t pitch;  // These three count staged words.
  ptrdiff_t line_step;
  ptrdiff_t pixel_step;
  std::span<const ptrdiff_t> taps;  // Where each finds its first pixel.
  ptrdiff_t output_line;
  ptrdiff_t output_pixel;
  float input_scale;
  float output_factor;
  int16_t zero;  // These three are as if the output were uint8.
  uint8_t low;
  uint8_t high;
  uint8_t flip;
  bool only_saturates;  // The last three change nothing.
};

HWY_INLINE int16x4_t rounded(int32x4_t sums, float32x4_t scale, float32x4_t bias) {
  const float32x4_t steps = vfmaq_f32(bias, vcvtq_f32_s32(sums), scale);
#if PITH_ARM64
  return vqmovn_s32(vcvtnq_s32_f32(steps));
#else
  const float32x4_t rounder = vdupq_n_f32(12582912);  // Adding it leaves the nearest integer in the low bits.
  return vqmovn_s32(vqsubq_s32(vreinterpretq_s32_f32(vaddq_f32(steps, rounder)), vreinterpretq_s32_f32(rounder)));
#endif
}

// A square kernel without dilation, whose tile reads each staged vector once.
template <int kSize, int kStride, int kPixels>
HWY_INLINE void sum_square(const int16_t* staged, ptrdiff_t pitch, const int16x8_t* weights, Sums (&sums)[kTile]) {
  const auto add_line = [&](int y) {
    HWY_UNROLL(11)
    for (int x = 0; x < (kPixels - 1) * kStride + kSize; ++x) {
      const int16x8_t values = vld1q_s16(staged + y * pitch + x * kHalf);
      HWY_UNROLL(4)
      for (int p = 0; p < kPixels; ++p) {
        if (const int tap = x - p * kStride; tap >= 0 && tap < kSize) sums[p].add(values, weights[y * kSize + tap]);
      }
    }
  };
  if constexpr (kSize == 3 && PITH_ARM64) {
    HWY_UNROLL(3)
    for (int y = 0; y < kSize; ++y) add_line(y);
  } else {
    HWY_UNROLL(1)
    for (int y = 0; y < kSize; ++y) add_line(y);
  }
}

HWY_INLINE void store_edge(const uint8x16_t (&pairs)[2], uint8_t* output, ptrdiff_t stride, ptrdiff_t pixels,
                           ptrdiff_t channels) {
  if (channels >= kHalf) {
    vst1_u8(output, vget_low_u8(pairs[0]));
    if (pixels > 1) vst1_u8(output + stride, vget_high_u8(pairs[0]));
    if (pixels > 2) vst1_u8(output + 2 * stride, vget_low_u8(pairs[1]));
    return;
  }
  uint8_t bytes[kTile * kHalf];
  vst1q_u8(bytes, pairs[0]);
  vst1q_u8(bytes + 2 * kHalf, pairs[1]);
  HWY_UNROLL(1)
  for (ptrdiff_t p = 0; p < std::min<ptrdiff_t>(pixels, kTile); ++p)
    std::memcpy(output + p * stride, bytes + p * kHalf, static_cast<size_t>(channels));
}

// A size of 0 stands for any kernel. `channels` are those that are left, which may be more than a half.
template <int kSize, int kStride>
HWY_NOINLINE void multiply_half(const Patch& shared, const int16_t* staged, const std::byte* packed, uint8_t* output,
                                ptrdiff_t channels) {
  const Patch patch = shared;  // Copies, which the stores cannot alias.
  const auto* factors = reinterpret_cast<const float*>(packed);
  const auto* weights = reinterpret_cast<const int16x8_t*>(factors + 2 * kHalf);
  int16x8_t held[9];
  if constexpr (kSize == 3 && PITH_ARM64) weights = std::copy_n(weights, 9, held) - 9;
  float32x4_t scales[2];
  float32x4_t biases[2];
  for (ptrdiff_t v = 0; v < 2; ++v) {
    scales[v] = vmulq_n_f32(vmulq_n_f32(vld1q_f32(factors + 4 * v), patch.input_scale), patch.output_factor);
    biases[v] = vmulq_n_f32(vld1q_f32(factors + kHalf + 4 * v), patch.output_factor);
  }
  const auto bytes = [&](const Sums& sums) {
    const int16x8_t words =
        vcombine_s16(rounded(sums.low, scales[0], biases[0]), rounded(sums.high, scales[1], biases[1]));
    return vqmovun_s16(vqaddq_s16(words, vdupq_n_s16(patch.zero)));
  };
  const auto finished = [&](uint8x16_t pair) {
    return veorq_u8(vminq_u8(vmaxq_u8(pair, vdupq_n_u8(patch.low)), vdupq_n_u8(patch.high)), vdupq_n_u8(patch.flip));
  };
  // The commonest kernel ends a line with half a tile where that will do.
  constexpr ptrdiff_t kShortTile = kSize == 3 && PITH_ARM64 ? 2 : 0;
  const ptrdiff_t fewest_whole = channels >= kHalf ? kTile : PTRDIFF_MAX;  // Pixels left, for a tile without an edge.
  for (ptrdiff_t y = 0; y < patch.lines; ++y, staged += patch.line_step, output += patch.output_line) {
    const int16_t* from = staged;
    uint8_t* to = output;
    ptrdiff_t left = patch.columns;
    HWY_UNROLL(1)
    for (; left > kShortTile; left -= kTile, from += kTile * patch.pixel_step) {
      Sums sums[kTile] = {};
      if constexpr (kSize > 0) {
        sum_square<kSize, kStride, kTile>(from, patch.pitch, weights, sums);
      } else {
        HWY_UNROLL(1)
        for (size_t tap = 0; tap < patch.taps.size(); ++tap) {
          for (int p = 0; p < kTile; ++p)
            sums[p].add(vld1q_s16(from + patch.taps[tap] + p * patch.pixel_step), weights[tap]);
        }
      }
      uint8x16_t pairs[] = {vcombine_u8(bytes(sums[0]), bytes(sums[1])), vcombine_u8(bytes(sums[2]), bytes(sums[3]))};
      if (HWY_UNLIKELY(!patch.only_saturates)) {
        for (uint8x16_t& pair : pairs) pair = finished(pair);
      }
      if (HWY_UNLIKELY(left < fewest_whole)) {
        store_edge(pairs, to, patch.output_pixel, left, channels);
      } else {
        for (int p = 0; p < kTile; ++p)
          vst1_u8(to + p * patch.output_pixel, p % 2 == 0 ? vget_low_u8(pairs[p / 2]) : vget_high_u8(pairs[p / 2]));
      }
      to += kTile * patch.output_pixel;
    }
    if constexpr (kShortTile > 0) {
      if (left <= 0) continue;
      Sums sums[kTile] = {};
      sum_square<kSize, kStride, kShortTile>(from, patch.pitch, weights, sums);
      const uint8x16_t pair = finished(vcombine_u8(bytes(sums[0]), bytes(sums[1])));
      store_edge({pair, pair}, to, patch.output_pixel, left, channels);
    }
  }
}

auto multiplier_for(const Window& window) {
  const auto& [deep, down, across] = window.axes;
  const int64_t size = down.kernel == across.kernel && down.dilation == 1 && across.dilation == 1 ? down.kernel : 0;
  if (size == 3 && across.stride <= 2) return across.stride == 1 ? multiply_half<3, 1> : multiply_half<3, 2>;
  if (size == 5 && across.stride <= 2) return across.stride == 1 ? multiply_half<5, 1> : multiply_half<5, 2>;
  return multiply_half<0, 0>;
}

struct Place {
  Window::Line first;
  int64_t lines;
  int64_t column;
  int64_t columns;
  int64_t channel;
  int64_t end_channel;
};

Patch patch_at(const LayerRun& job, const Patches& plan, const Place& place, ptrdiff_t* taps) {
  const auto& [deep, down, across] = job.layer.window.axes;
  const Quantization& to = job.layer.output;
  const auto words = [&](int64_t y, int64_t x) { return static_cast<ptrdiff_t>((y * plan.pitch + x) * kHalf); };
  size_t count = 0;
  for (int64_t y = 0; y < down.kernel; ++y) {
    for (int64_t x = 0; x < across.kernel; ++x) taps[count++] = words(y * down.dilation, x * across.dilation);
  }
  const Bounds bounds = Epilogue{job.layer.activation}.bounds();
  const auto low = static_cast<uint8_t>(to.signed_bound(bounds.low) + 128);
  const auto high = static_cast<uint8_t>(to.signed_bound(bounds.high) + 128);
  return {.lines = static_cast<ptrdiff_t>(place.lines),
          .columns = static_cast<ptrdiff_t>(place.columns),
          .pitch = words(1, 0),
          .line_step = words(down.stride, 0),
          .pixel_step = words(0, across.stride),
          .taps = {taps, count},
          .output_line = static_cast<ptrdiff_t>(across.output * job.layer.shape.outputs),
          .output_pixel = static_cast<ptrdiff_t>(job.layer.shape.outputs),
          .input_scale = job.from.scale,
          .output_factor = 1 / to.scale,
          .zero = static_cast<int16_t>(to.zero_point + to.offset()),
          .low = low,
          .high = high,
          .flip = static_cast<uint8_t>(to.offset()),
          .only_saturates = low == 0 && high == 255 && to.offset() == 0};
}

void run_patch(const LayerRun& job, const Patches& plan, const Place& place, std::byte* scratch) {
  const Layer& layer = job.layer;
  const auto& [deep, down, across] = layer.window.axes;
  const int64_t channels = layer.shape.outputs;
  auto* staged = take<int16_t>(scratch, plan.input_lines * plan.pitch * kBlock);
  auto* lines = take<const uint8_t*>(scratch, plan.input_lines);
  const Patch patch = patch_at(job, plan, place, reinterpret_cast<ptrdiff_t*>(scratch));

  const WindowAxis::Part part = across.part(place.column, place.columns);
  const bool has_input = part.axis.input > 0 && deep.contains(deep.position(place.first.z));
  Window dense = layer.window;  // Its taps count lines.
  dense.axes[1].dilation = 1;
  const int64_t line_count = down.reach(place.lines);
  for (int64_t y = 0; y < line_count; ++y) {
    lines[y] = has_input && down.contains(down.position(place.first.y) + y)
                   ? static_cast<const uint8_t*>(job.input) + (dense.input_row(place.first, 0, y) + part.top) * channels
                   : nullptr;
  }
  const auto second_half = static_cast<ptrdiff_t>(line_count * patch.pitch);
  std::fill_n(staged, 2 * second_half, int16_t{0});
  const Source source = {lines,
                         static_cast<ptrdiff_t>(line_count),
                         static_cast<ptrdiff_t>(part.axis.input),
                         patch.output_pixel,
                         staged + (has_input ? part.axis.pad * kHalf : 0),
                         patch.pitch,
                         second_half};

  const int64_t line = (place.first.image * deep.output + place.first.z) * down.output + place.first.y;
  uint8_t* output = static_cast<uint8_t*>(job.output) + (line * across.output + place.column) * channels;
  uint8_t zeros[kBlock];
  std::ranges::fill(zeros, static_cast<uint8_t>(job.from.zero_point));
  const auto multiply = multiplier_for(layer.window);
  const int64_t each = half_bytes(layer.shape);
  const std::byte* packed = job.packed + place.channel / kHalf * each;
  const auto end = static_cast<ptrdiff_t>(place.end_channel);
  for (auto channel = static_cast<ptrdiff_t>(place.channel); channel < end; channel += kHalf, packed += each) {
    if (channel % kBlock == 0) (job.from.type == Element::kInt8 ? stage<true> : stage<false>)(source, channel, zeros);
    multiply(patch, staged + (channel % kBlock == 0 ? 0 : second_half), packed, output + channel, end - channel);
  }
  for (int64_t y = 0; layer.table != nullptr && y < place.lines; ++y) {
    apply_table(job.machine.cpu, layer.output, layer.table, {place.columns, end - place.channel, channels},
                output + y * patch.output_line + place.channel);
  }
}

bool supports(const Cpu& /*cpu*/, const Layer& layer) {
  constexpr int64_t kWidest = 256;  // Beyond these, what a patch stages would far outweigh what it uses.
  constexpr int64_t kLongestStride = 4;
  const auto& [deep, down, across] = layer.window.axes;
  return !layer.is_transposed && layer.shape.is_depthwise() && deep.kernel == 1 &&
         std::max(down.stride, across.stride) <= kLongestStride && down.reach(1) <= kWidest &&
         across.reach(1) <= kWidest && down.reach(1) * across.reach(1) <= 16 * kWidest && layer.output.is_quantized() &&
         Epilogue{layer.activation}.is_just_bounds();
}

double cost(const Cpu& cpu, const Layer& layer) {
  // Instructions for each vector of results, and for each that is staged.
  constexpr double kRequantizing = 8;
  constexpr double kStaging = 1.5;
  // The float kernel that it competes with also loads and stores, and direct_cost() leaves that out.
  constexpr double kLead = 2;
  const CpuCosts& costs = costs_of(cpu);
  const auto strides = static_cast<double>(layer.window.axes[1].stride * layer.window.axes[2].stride);
  const double each = static_cast<double>(layer.shape.taps()) * costs.word_pairs / 2 +
                      (kRequantizing + kStaging * strides) * costs.integer_step;
  return static_cast<double>(layer.window.output_pixels() * 2 * divide_up(layer.shape.outputs, kHalf)) * each / kLead;
}

int64_t packed_bytes(const Cpu& /*cpu*/, const Layer& layer) {
  return divide_up(layer.shape.outputs, kHalf) * half_bytes(layer.shape);
}

void pack(const Cpu& cpu, const Layer& layer, const Weights& weights, std::byte* /*workspace*/, std::byte* packed) {
  std::fill_n(packed, packed_bytes(cpu, layer), std::byte{});
  for (int64_t channel = 0; channel < layer.shape.outputs; ++channel) {
    auto* factors = reinterpret_cast<float*>(packed + channel / kHalf * half_bytes(layer.shape));
    factors[channel % kHalf] = weights.narrow.scales[channel];
    factors[kHalf + channel % kHalf] = weights.bias != nullptr ? weights.bias[channel] : 0;
    int16_t* words = reinterpret_cast<int16_t*>(factors + 2 * kHalf) + channel % kHalf;
    const WeightRow row(weights.narrow, channel);
    for (int64_t tap = 0; tap < layer.shape.taps(); ++tap) words[tap * kHalf] = static_cast<int16_t>(row[tap]);
  }
}

int64_t scratch_bytes(const Machine& machine, const Layer& layer) {
  if (layer.window.output_pixels() == 0) return 0;
  return machine.threads->count() * Patches(machine.cpu, layer).thread_bytes(layer.shape);
}

void run(const LayerRun& job) {
  const Layer& layer = job.layer;
  const auto& [deep, down, across] = layer.window.axes;
  const Patches plan(job.machine.cpu, layer);
  const int64_t tall = divide_up(down.output, plan.lines);
  const int64_t wide = divide_up(across.output, plan.columns);
  const int64_t patches = layer.window.batch * deep.output * tall * wide;
  // With few patches, the threads share the channels too, by whole cache lines.
  const int64_t threads = job.machine.threads->count();
  const int64_t channels = layer.shape.outputs;
  const int64_t share = round_up(divide_up(channels, patches < 4 * threads ? threads : 1), 4 * kBlock);
  const int64_t shares = divide_up(channels, share);
  job.machine.for_tasks(patches * shares, [&](int thread, int64_t task) {
    const int64_t patch = task / shares;
    const int64_t y = patch / wide % tall * plan.lines;
    const int64_t column = patch % wide * plan.columns;
    const int64_t channel = task % shares * share;
    run_patch(job, plan,
              {layer.window.line(patch / (wide * tall) * down.output + y), std::min(plan.lines, down.output - y),
               column, std::min(plan.columns, across.output - column), channel, std::min(channels, channel + share)},
              job.scratch + thread * plan.thread_bytes(layer.shape));
  });
}

}  // namespace

const Method kIntegerDepthwiseMethod = {.name = "int8 depthwise",
                                        .supports = supports,
                                        .cost = cost,
                                        .packed_bytes = packed_bytes,
                                        .pack = pack,
                                        .scratch_bytes = scratch_bytes,
                                        .run = run,
                                        .reads_narrow = true,
                                        .suits_bands = true};

}  // namespace pith::kernels
#endif
