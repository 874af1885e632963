// Integer depthwise convolution on x86, two taps to an instruction.
//
// Each input line is staged once: a lane gets a channel's value at one position and at the next tap's, as two words
// less the zero point. Padding is staged as zeros, so the kernel has no borders, and it is the same for every kernel
// size. The work goes in strips of columns and channels whose staged lines fit the first-level cache.
//
// A block is two vectors of channels, in the order in which the processor interleaves and packs them. Its packed
// weights are the scales, the biases, and a pair of taps after another, row by row.
#include "kernels/integer/methods.h"
#include "kernels/layer/costs.h"

#if PITH_X86
#ifndef PITH_KERNELS_INTEGER_DEPTHWISE_ONCE
#define PITH_KERNELS_INTEGER_DEPTHWISE_ONCE
namespace pith::kernels {
namespace {

constexpr int64_t kTilePixels = 4;

int64_t tap_pairs(const FilterShape& shape) { return divide_up(shape.kernel[2], 2); }
// In vectors of a block's width.
int64_t block_rows(const FilterShape& shape) { return 2 + shape.kernel[1] * tap_pairs(shape); }

// The most that a task stages at a time.
struct Strips {
  Strips(const Cpu& cpu, const Layer& layer)
      : width(2 * cpu.lanes()),
        lines(layer.window.axes[1].reach(1)),
        pair_step(2 * layer.window.axes[2].dilation / layer.window.axes[2].stride),
        margin((tap_pairs(layer.shape) - 1) * pair_step) {
    constexpr int64_t kStagedBytes = 20480;
    const int64_t all = divide_up(layer.shape.outputs, width);
    const int64_t fitting = kStagedBytes / (4 * width * lines);
    const int64_t output = layer.window.axes[2].output;
    const int64_t widest =
        std::max<int64_t>(16, fitting / std::min(all, 64 / width) - margin);  // With whole cache lines.
    columns = round_up(divide_up(output, divide_up(output, widest)), kTilePixels);
    blocks = divide_up(all, divide_up(all, std::max(64 / width, fitting / (columns + margin))));
  }

  [[nodiscard]] int64_t block_lanes() const { return (columns + margin) * width; }
  [[nodiscard]] int64_t thread_bytes(const FilterShape& shape) const {
    return padded_bytes<int32_t>(lines * blocks * block_lanes()) + padded_bytes<int64_t>(lines) +
           padded_bytes<int64_t>(block_rows(shape));
  }

  int64_t width;      // Of a block.
  int64_t lines;      // Under one line of the output.
  int64_t pair_step;  // In staged positions, which are a stride apart.
  int64_t margin;
  int64_t columns = 0;
  int64_t blocks = 0;
};

struct Strip {
  int64_t first_line;
  int64_t end_line;
  int64_t column;
  int64_t columns;
  int64_t channel;
  int64_t channels;
};

}  // namespace
}  // namespace pith::kernels
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer/depthwise_method.cc"
#include <hwy/foreach_target.h>

#include "kernels/integer/lookup-inl.h"
#include "kernels/integer/words-inl.h"

#if HWY_TARGET != HWY_SSE2
HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

// `line` is null in the padding.
template <typename Value>
HWY_NOINLINE void stage_line(const LayerRun& job, const Strips& plan, const Strip& strip, const uint8_t* line,
                             int32_t* staged) {
  WindowAxis axis = job.layer.window.axes[2];
  if (line == nullptr) axis.input = 0;
  const int64_t channels = job.layer.shape.outputs;
  const Words zero = hn::Set(WordTag(), static_cast<int16_t>(job.from.zero_point));
  const int64_t count = round_up(strip.columns, kTilePixels) + plan.margin;
  const int64_t start = axis.position(strip.column);
  const int64_t end_channel = strip.channel + strip.channels;
  const int64_t pitch = plan.block_lanes();
  for (int64_t channel = strip.channel; channel < end_channel; channel += kWordLanes, staged += pitch) {
    const auto read = [&](int64_t at) HWY_ATTR {
      if (HWY_UNLIKELY(!axis.contains(at))) return hn::Zero(WordTag());
      const auto* values = reinterpret_cast<const Value*>(line + at * channels + channel);
      return hn::PromoteTo(WordTag(), hn::LoadU(hn::Rebind<Value, WordTag>(), values)) - zero;
    };
    const auto write = [&](int64_t i, Words a, Words b) HWY_ATTR {
      store_integers(hn::BitCast(kIntegers, hn::InterleaveLower(WordTag(), a, b)), staged + i * kWordLanes);
      store_integers(hn::BitCast(kIntegers, hn::InterleaveUpper(WordTag(), a, b)), staged + i * kWordLanes + kLanes);
    };
    if (axis.stride == axis.dilation) {
      Words next = read(start);
      HWY_UNROLL(1)
      for (int64_t i = 0, at = start + axis.stride; i < count; ++i, at += axis.stride) {
        const Words own = next;
        next = read(at);
        write(i, own, next);
      }
    } else {
      HWY_UNROLL(1)
      for (int64_t i = 0, at = start; i < count; ++i, at += axis.stride) write(i, read(at), read(at + axis.dilation));
    }
  }
}

// One block of one line.
struct BlockLine {
  const int32_t* staged;
  const int64_t* steps;  // Where each pair of taps finds its first pixel.
  int64_t step_count;
  const int32_t* weights;  // Of the first of those pairs.
  int64_t columns;
  int64_t channels;  // Those that are left, which may be more than a block.
  uint8_t* output;
  int64_t stride;
  const ByteTable* table;  // May be null.
};

template <bool kHasVnni>
HWY_INLINE void sum_tile(const BlockLine& line, const int32_t* staged, Integers (&sums)[kTilePixels][2]) {
  for (int v = 0; v < 2; ++v) {
    const Integers weights = load_integers(line.weights + v * kLanes);
    for (int p = 0; p < kTilePixels; ++p)
      sums[p][v] = pair_products(weights, load_integers(staged + line.steps[0] + (2 * p + v) * kLanes));
  }
  HWY_UNROLL(1)
  for (int64_t i = 1; i < line.step_count; ++i) {
    const int32_t* x = staged + line.steps[i];
    for (int v = 0; v < 2; ++v) {
      const Integers weights = load_integers(line.weights + (2 * i + v) * kLanes);
      for (int p = 0; p < kTilePixels; ++p)
        add_pair_products<kHasVnni>(weights, load_integers(x + (2 * p + v) * kLanes), sums[p][v]);
    }
  }
}

HWY_NOINLINE void store_edge(const BlockLine& line, int64_t x, Bytes even, Bytes odd) {
  constexpr hn::Half<ByteTag> kHalf;
  HWY_UNROLL(1)
  for (int64_t p = 0; p < std::min(kTilePixels, line.columns - x); ++p) {
    const Bytes both = p % 2 == 0 ? even : odd;
    store_half(p < 2 ? hn::LowerHalf(kHalf, both) : hn::UpperHalf(kHalf, both), line.output + (x + p) * line.stride,
               line.channels);
  }
}

template <bool kHasVnni>
HWY_NOINLINE void multiply_line(const BlockLine& shared, const float* factors, float input_scale,
                                const Finish& finish) {
  constexpr hn::Repartition<uint64_t, Tag> kOctets;
  constexpr hn::Half<ByteTag> kHalf;
  const BlockLine line = shared;  // Copies, which the stores cannot alias.
  const Narrower narrow = finish.narrow;
  Vec scales[2];
  Vec biases[2];
  for (int v = 0; v < 2; ++v) {
    scales[v] = load(factors + v * kLanes) * splat(input_scale) * splat(finish.before);
    biases[v] = load(factors + kWordLanes + v * kLanes) * splat(finish.before);
  }
  for (int64_t x = 0; x < line.columns; x += kTilePixels) {
    Integers sums[kTilePixels][2];
    sum_tile<kHasVnni>(line, line.staged + x * kWordLanes, sums);
    const auto steps = [&](int p, int v)
                           HWY_ATTR { return hn::MulAdd(hn::ConvertTo(kTag, sums[p][v]), scales[v], biases[v]); };
    const auto first = hn::BitCast(kOctets, narrow(steps(0, 0), steps(0, 1), steps(1, 0), steps(1, 1)));
    const auto second = hn::BitCast(kOctets, narrow(steps(2, 0), steps(2, 1), steps(3, 0), steps(3, 1)));
    Bytes even = hn::BitCast(ByteTag(), hn::ConcatEven(kOctets, second, first));  // Pixels 0 and 2.
    Bytes odd = hn::BitCast(ByteTag(), hn::ConcatOdd(kOctets, second, first));
    if (line.table != nullptr) {
      even = (*line.table)(even);
      keep_order();
      odd = (*line.table)(odd);
    }
    if (HWY_UNLIKELY(line.channels < kWordLanes)) {
      store_edge(shared, x, even, odd);
      continue;
    }
    uint8_t* output = line.output + x * line.stride;
    hn::StoreU(hn::LowerHalf(kHalf, even), kHalf, output);
    if (x + 1 < line.columns) hn::StoreU(hn::LowerHalf(kHalf, odd), kHalf, output + line.stride);
    if (x + 2 < line.columns) hn::StoreU(hn::UpperHalf(kHalf, even), kHalf, output + 2 * line.stride);
    if (x + 3 < line.columns) hn::StoreU(hn::UpperHalf(kHalf, odd), kHalf, output + 3 * line.stride);
  }
}

// The staged lines of a strip.
class Stage {
 public:
  Stage(const LayerRun& job, const Strips& plan, const Strip& strip, std::byte* scratch)
      : job_(job), plan_(plan), strip_(strip), line_lanes_(plan.blocks * plan.block_lanes()) {
    lines_ = take<int32_t>(scratch, plan.lines * line_lanes_);
    held_ = take<int64_t>(scratch, plan.lines);
    steps_ = reinterpret_cast<int64_t*>(scratch);
    std::fill_n(held_, plan.lines, kNothing);
  }

  // Stages what a line of the output lacks, and points `line` at it. Returns the first row of taps that it uses.
  int64_t advance(const Window::Line& at, BlockLine& line) {
    const Window& window = job_.layer.window;
    const WindowAxis::Range taps = window.axes[1].taps_inside(at.y);
    line.staged = lines_;
    line.steps = steps_;
    line.step_count = 0;
    if (taps.begin == taps.end || !window.axes[0].contains(window.axes[0].position(at.z))) {
      use(0, kPadding, line);
      return 0;
    }
    for (int64_t tap = taps.begin; tap < taps.end; ++tap)
      use(window.axes[1].position(at.y, tap) % plan_.lines, window.input_row(at, 0, tap), line);
    return taps.begin;
  }

 private:
  static constexpr int64_t kPadding = -1;
  static constexpr int64_t kNothing = -2;

  void use(int64_t slot, int64_t first_pixel, BlockLine& line) {
    if (held_[slot] != first_pixel) {
      held_[slot] = first_pixel;
      const auto* input = static_cast<const uint8_t*>(job_.input);
      (job_.from.type == Element::kInt8
           ? stage_line<int8_t>
           : stage_line<uint8_t>)(job_, plan_, strip_,
                                  first_pixel == kPadding ? nullptr : input + first_pixel * job_.layer.shape.outputs,
                                  lines_ + slot * line_lanes_);
    }
    HWY_UNROLL(1)
    for (int64_t at = 0; at <= plan_.margin; at += plan_.pair_step)
      steps_[line.step_count++] = slot * line_lanes_ + at * kWordLanes;
  }

  const LayerRun& job_;
  const Strips& plan_;
  const Strip& strip_;
  int64_t line_lanes_;
  int32_t* lines_;
  int64_t* held_;  // The first input pixel of the line in each slot.
  int64_t* steps_;
};

void run_strip(const LayerRun& job, const Strips& plan, const Strip& strip, std::byte* scratch) {
  const Layer& layer = job.layer;
  const int64_t channels = layer.shape.outputs;
  const auto multiply = job.machine.cpu.has_dot_product ? multiply_line<kMayHaveVnni> : multiply_line<false>;
  const Finish finish(layer);
  static constexpr uint8_t kNoTable[kTableEntries] = {};
  const ByteTable table(layer.table != nullptr ? layer.table : kNoTable, layer.output.offset());
  Stage stage(job, plan, strip, scratch);
  for (int64_t number = strip.first_line; number < strip.end_line; ++number) {
    BlockLine line = {.columns = strip.columns, .stride = channels, .table = layer.table != nullptr ? &table : nullptr};
    const int64_t skipped = stage.advance(layer.window.line(number), line) * tap_pairs(layer.shape);
    uint8_t* output = static_cast<uint8_t*>(job.output) +
                      (number * layer.window.axes[2].output + strip.column) * channels + strip.channel;
    for (int64_t done = 0; done < strip.channels; done += kWordLanes, line.staged += plan.block_lanes()) {
      const std::byte* block = job.packed + 4 * (strip.channel + done) * block_rows(layer.shape);
      line.weights = reinterpret_cast<const int32_t*>(block) + (2 + skipped) * kWordLanes;
      line.channels = strip.channels - done;
      line.output = output + done;
      multiply(line, reinterpret_cast<const float*>(block), job.from.scale, finish);
    }
  }
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#if HWY_ONCE
namespace pith::kernels {
namespace {

bool supports(const Cpu& cpu, const Layer& layer) {
  constexpr int64_t kWidest = 256;  // Beyond it, the margins of a strip would outweigh the strip.
  const auto& [deep, down, across] = layer.window.axes;
  return has_word_kernels(cpu) && !layer.is_transposed && layer.shape.is_depthwise() && deep.kernel == 1 &&
         2 * across.dilation % across.stride == 0 && down.reach(1) <= kWidest && across.reach(1) <= kWidest &&
         down.reach(1) * across.reach(1) <= 16 * kWidest && layer.output.is_quantized() &&
         Epilogue{layer.activation}.is_just_bounds();
}

double cost(const Cpu& cpu, const Layer& layer) {
  // Instructions for each vector of results, and for each that is staged.
  constexpr double kRequantizing = 5;
  constexpr double kStaging = 2;
  // The float kernel that it competes with waits for its loads, and direct_cost() leaves that out.
  constexpr double kLead = 1.5;
  const CpuCosts& costs = costs_of(cpu);
  const double each =
      static_cast<double>(block_rows(layer.shape) - 2) * costs.word_pairs +
      (kRequantizing + kStaging * static_cast<double>(layer.window.axes[1].stride)) * costs.integer_step;
  return static_cast<double>(layer.window.output_pixels() * 2 * divide_up(layer.shape.outputs, 2 * cpu.lanes())) *
         each / kLead;
}

int64_t packed_bytes(const Cpu& cpu, const Layer& layer) {
  return 4 * round_up(layer.shape.outputs, 2 * cpu.lanes()) * block_rows(layer.shape);
}

void pack(const Cpu& cpu, const Layer& layer, const Weights& weights, std::byte* /*workspace*/, std::byte* packed) {
  const FilterShape& shape = layer.shape;
  const int64_t width = 2 * cpu.lanes();
  std::fill_n(packed, packed_bytes(cpu, layer), std::byte{});
  for (int64_t channel = 0; channel < shape.outputs; ++channel) {
    const int64_t within = channel % width;
    const int64_t lane = within / 4 % 2 * cpu.lanes() + within / 8 * 4 + within % 4;
    std::byte* column = packed + 4 * ((channel - within) * block_rows(shape) + lane);
    reinterpret_cast<float*>(column)[0] = weights.narrow.scales[channel];
    reinterpret_cast<float*>(column)[width] = weights.bias != nullptr ? weights.bias[channel] : 0;
    int32_t* pair = reinterpret_cast<int32_t*>(column) + 2 * width;
    const WeightRow row(weights.narrow, channel);
    for (int64_t first = 0; first < shape.taps(); first += shape.kernel[2]) {
      for (int64_t x = 0; x < shape.kernel[2]; x += 2, pair += width)
        *pair = word_pair(row[first + x], x + 1 < shape.kernel[2] ? row[first + x + 1] : 0);
    }
  }
}

int64_t scratch_bytes(const Machine& machine, const Layer& layer) {
  return machine.threads->count() * Strips(machine.cpu, layer).thread_bytes(layer.shape);
}

void run(const LayerRun& job) {
  const Cpu& cpu = job.machine.cpu;
  const Layer& layer = job.layer;
  const Strips plan(cpu, layer);
  const int64_t lines = layer.window.output_lines();
  const int64_t columns = layer.window.axes[2].output;
  const int64_t strip_channels = plan.blocks * plan.width;
  const int64_t across = divide_up(columns, plan.columns);
  const int64_t deep = divide_up(layer.shape.outputs, strip_channels);
  // Neighbouring strips share cache lines, so they take turns: a part of the lines is about a quarter of the cache.
  constexpr int64_t kFewestLines = 16;
  const int64_t tallest = std::max(kFewestLines, cpu.l2_bytes / 4 / (columns * layer.shape.outputs));
  const int64_t parts = std::min(lines, round_up(divide_up(lines, tallest), job.machine.threads->count()));
  job.machine.for_tasks(parts * across * deep, [&](int thread, int64_t task) {
    const int64_t part = task / (across * deep);
    const int64_t column = task / deep % across * plan.columns;
    const int64_t channel = task % deep * strip_channels;
    PITH_WORD_SIMD(cpu, run_strip)(
        job, plan,
        {lines * part / parts, lines * (part + 1) / parts, column, std::min(plan.columns, columns - column), channel,
         std::min(strip_channels, layer.shape.outputs - channel)},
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
#endif
