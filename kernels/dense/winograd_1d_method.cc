// 1-D convolution of any length and dilation as Winograd's F(4, 5), at the points 1, -1, 1/2, -1/2, 2, -2, 0 and
// infinity. A tile is four outputs, `dilation` apart.
//
// The taps are cut into groups that start four apart, and only the last group has a fifth. Group g of tile t then reads
// the very inputs that group 0 of tile t + g does, so each tile is transformed once, and each point is one matrix
// product whose rows overlap. Infinity sees only a group's fifth tap, and zero only its first, so where the taps leave
// those places empty they are left out: four outputs take 6, 8, 13 and 20 products for 3, 5, 7 and 11 taps.
//
// The length of a sound is seldom known before a run, and a short one is quicker on the plain GEMM. So this method
// reads that one's panels, and transforms them into scratch memory at each run.
#include "kernels/dense/methods.h"
#include "kernels/dense/panels.h"
#include "kernels/layer/costs.h"

#ifndef PITH_KERNELS_WINOGRAD_1D_ONCE
#define PITH_KERNELS_WINOGRAD_1D_ONCE
namespace pith::kernels {
namespace {

// Points 2i and 2i + 1 are both signs of kPairs[i].
constexpr float kPairs[] = {1, 0.5F, 2};
constexpr int kZero = 6;
constexpr int kInfinity = 7;
constexpr int kPoints = 8;

// x^4 - sum x^2 + product has the other two pairs as its roots.
struct OtherPairs {
  constexpr explicit OtherPairs(int pair) {
    const float a = kPairs[(pair + 1) % 3];
    const float b = kPairs[(pair + 2) % 3];
    sum = a * a + b * b;
    product = a * a * b * b;
  }
  float sum = 0;
  float product = 0;
};

struct TapGroups {
  explicit TapGroups(int64_t kernel)
      : taps(kernel), count(divide_up(taps - 1, 4)), lead(taps + 2 <= 4 * count + 1 ? 1 : 0) {}

  // The groups that have a weight at a point.
  [[nodiscard]] int64_t first(int point) const { return point == kZero ? lead : point == kInfinity ? count - 1 : 0; }
  [[nodiscard]] int64_t at(int point) const {
    return point == kInfinity && taps < 4 * count + 1 ? 0 : count - first(point);
  }
  [[nodiscard]] int64_t products() const { return 6 * count + at(kZero) + at(kInfinity); }

  int64_t taps;
  int64_t count;
  int64_t lead;  // Empty places before the first tap.
};

// The places of one sequence that lie a dilation apart are a line. Each line has a row for each of its tiles, and then
// those that only later groups read. The rows of all lines follow each other.
struct Rows {
  Rows(const Window& window, const TapGroups& groups)
      : phases(std::min(window.axes[2].dilation, window.axes[2].output)),
        of_line(divide_up(window.axes[2].output, 4 * window.axes[2].dilation) + groups.count - 1),
        count(window.output_lines() * phases * of_line) {}

  int64_t phases;
  int64_t of_line;
  int64_t count;
};

// Some rows, each transformed to [point][row][channel].
struct RowBlock {
  int64_t first;
  int64_t count;
  float* data;
  int64_t point_stride;
};

}  // namespace
}  // namespace pith::kernels
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/winograd_1d_method.cc"
#include <hwy/foreach_target.h>

#include "kernels/base/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

// Each tap and each target is `count` floats, a multiple of a vector. Null is an empty place, or a point left out.
void transform_group(int64_t count, const std::array<const float*, 5>& taps, const std::array<float*, kPoints>& to) {
  for (int64_t i = 0; i < count; i += kLanes) {
    Vec g[5];
    for (int tap = 0; tap < 5; ++tap) g[tap] = taps[tap] != nullptr ? load(taps[tap] + i) : hn::Zero(kTag);
    HWY_UNROLL(3)
    for (int pair = 0; pair < 3; ++pair) {
      const float point = kPairs[pair];
      const float square = point * point;
      const OtherPairs others(pair);
      const Vec factor = splat(1 / (2 * square * (square * square - others.sum * square + others.product)));
      const Vec even = hn::MulAdd(hn::MulAdd(g[4], splat(square), g[2]), splat(square), g[0]);
      const Vec odd = hn::MulAdd(g[3], splat(square), g[1]);
      store(hn::MulAdd(odd, splat(point), even) * factor, to[2 * pair] + i);
      store(hn::NegMulAdd(odd, splat(point), even) * factor, to[2 * pair + 1] + i);
    }
    if (to[kZero] != nullptr) store(g[0], to[kZero] + i);
    if (to[kInfinity] != nullptr) store(g[4], to[kInfinity] + i);
  }
}

// Brings in the pixels of a later tile, since the processor does not foresee a dilated line.
HWY_NOINLINE void fetch_ahead(const float* tensor, int64_t first, int64_t step, int64_t channels) {
  constexpr int64_t kAhead = 24;  // Pixels of the line. From 16 to 48 are alike on Zen 3.
  for (int64_t pixel = kAhead; pixel < kAhead + 4; ++pixel) {
    const uintptr_t start = reinterpret_cast<uintptr_t>(tensor) + static_cast<uintptr_t>(first + pixel * step) * 4;
    for (int64_t byte = 0; byte < 4 * channels; byte += kAlignment)
      fetch_to_second_level(start + static_cast<uintptr_t>(byte));
  }
}

// Calls visit(row in the block, sequence, its input or null for padding, first output).
template <typename Visit>
HWY_INLINE void for_rows(const Convolution& job, const Rows& rows, const RowBlock& block, const Visit& visit) {
  const auto& [deep, down, across] = job.window.axes;
  HWY_UNROLL(1)
  for (int64_t i = 0; i < block.count;) {
    const int64_t line = (block.first + i) / rows.of_line;
    const int64_t sequence = line / rows.phases;
    const Window::Line at = job.window.line(sequence);
    const bool is_inside = deep.contains(deep.position(at.z)) && down.contains(down.position(at.y));
    const float* input = is_inside ? job.input + job.window.input_row(at, 0, 0) * job.shape.group_inputs : nullptr;
    HWY_UNROLL(1)
    for (int64_t tile = (block.first + i) % rows.of_line; tile < rows.of_line && i < block.count; ++tile)
      visit(i++, sequence, input, line - sequence * rows.phases + 4 * tile * across.dilation);
  }
}

void transform_inputs(const Convolution& job, const Rows& rows, int64_t lead, const RowBlock& block,
                      const float* zeros) {
  constexpr float kMiddle = 1 + 0.25F + 4;  // The three pairs are the roots of x^6 - kMiddle (x^4 - x^2) - 1.
  const WindowAxis axis = job.window.axes[2];
  const int64_t channels = job.shape.group_inputs;
  const int64_t stride = block.point_stride;
  for_rows(job, rows, block, [&](int64_t row, int64_t /*sequence*/, const float* input, int64_t output) HWY_ATTR {
    const float* inputs[kPoints];
    for (int i = 0; i < kPoints; ++i) {
      const int64_t at = axis.position(output, i - lead);
      inputs[i] = input != nullptr && axis.contains(at) ? input + at * channels : zeros;
    }
    if (input != nullptr) fetch_ahead(input, axis.position(output) * channels, axis.dilation * channels, channels);
    // A last vector runs over into the next row, which comes later.
    float* to = block.data + row * channels;
    HWY_UNROLL(1)
    for (int64_t c = 0; c < channels; c += kLanes, to += kLanes) {
      Vec d[kPoints];
      for (int i = 0; i < kPoints; ++i) d[i] = load(inputs[i] + c);
      HWY_UNROLL(3)
      for (int pair = 0; pair < 3; ++pair) {
        const OtherPairs others(pair);
        const Vec even = hn::MulAdd(d[2], splat(others.product), hn::NegMulAdd(d[4], splat(others.sum), d[6]));
        const Vec odd = hn::MulAdd(d[1], splat(others.product), hn::NegMulAdd(d[3], splat(others.sum), d[5]));
        store(hn::MulAdd(odd, splat(kPairs[pair]), even), to + stride * 2 * pair);
        store(hn::NegMulAdd(odd, splat(kPairs[pair]), even), to + stride * (2 * pair + 1));
      }
      store(hn::MulAdd(d[4] - d[2], splat(kMiddle), d[0] - d[6]), to + stride * kZero);
      store(hn::MulAdd(d[3] - d[5], splat(kMiddle), d[7] - d[1]), to + stride * kInfinity);
    }
  });
}

void transform_outputs(const Convolution& job, const Rows& rows, const TapGroups& groups, const RowBlock& block) {
  const WindowAxis axis = job.window.axes[2];
  const int64_t channels = job.shape.outputs;
  const int64_t stride = block.point_stride;
  const int64_t step = axis.dilation * channels;
  const Epilogue clamp_only = {job.epilogue.activation};
  const Bounds bounds = clamp_only.bounds();
  const float* residual = job.epilogue.residual;
  float* output = job.output;
  const bool has_zero = groups.at(kZero) > 0;
  const bool has_infinity = groups.at(kInfinity) > 0;
  for_rows(job, rows, block, [&](int64_t row, int64_t sequence, const float* /*input*/, int64_t place) HWY_ATTR {
    const int64_t count = place + 3 * axis.dilation < axis.output ? 4 : divide_up(axis.output - place, axis.dilation);
    if (count <= 0) return;
    const int64_t first = (sequence * axis.output + place) * channels;
    fetch_ahead(output, first, step, channels);
    if (residual != nullptr) fetch_ahead(residual, first, step, channels);
    HWY_UNROLL(1)
    for (int64_t c = 0; c < channels; c += kLanes) {
      const float* products = block.data + row * channels + c;
      Vec y[] = {has_zero ? load(products + stride * kZero) : hn::Zero(kTag), hn::Zero(kTag), hn::Zero(kTag),
                 has_infinity ? load(products + stride * kInfinity) : hn::Zero(kTag)};
      HWY_UNROLL(3)
      for (int pair = 0; pair < 3; ++pair) {
        const float point = kPairs[pair];
        const Vec plus = load(products + stride * 2 * pair);
        const Vec minus = load(products + stride * (2 * pair + 1));
        y[0] += plus + minus;
        y[1] = hn::MulAdd(plus - minus, splat(point), y[1]);
        y[2] = hn::MulAdd(plus + minus, splat(point * point), y[2]);
        y[3] = hn::MulAdd(plus - minus, splat(point * point * point), y[3]);
      }
      HWY_UNROLL(4)
      for (int i = 0; i < 4; ++i) {
        if (i >= count) break;
        const int64_t offset = first + i * step + c;
        if (residual != nullptr) y[i] += load(residual + offset);
        store_up_to(clamp(y[i], splat(bounds.low), splat(bounds.high)), output + offset, channels - c);
      }
    }
    clamp_only.finish(job.machine.cpu, {count, channels, step}, output, first);
  });
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {
namespace {

// Scratch memory holds the panels of each point, a pixel of zeros, and a block of rows for each thread.
class Winograd1d {
 public:
  Winograd1d(const Machine& machine, const Layer& layer)
      : plain_(machine.cpu, layer.shape.outputs, layer.shape.depth()),
        groups_(layer.shape.kernel[2]),
        rows_(layer.window, groups_),
        inputs_(layer.shape.group_inputs) {
    for (int point = 0; point < kPoints; ++point) starts_[point + 1] = starts_[point] + panels_at(point).floats();
    // A block stays in the second-level cache, unless that would mean reading large weights too often.
    constexpr int64_t kMostTiles = 12;  // Of the microkernel.
    const int64_t row_bytes = kPoints * (inputs_ + plain_.outputs) * int64_t{sizeof(float)};
    const int64_t tiles = machine.cpu.l2_bytes / 4 / row_bytes / plain_.kernels.rows();
    are_far_ = outgrow_cache(machine.cpu, starts_[kPoints] * int64_t{sizeof(float)});
    block_rows_ = plain_.kernels.rows() * std::clamp<int64_t>(tiles, are_far_ ? kMostTiles : 4, kMostTiles);
  }

  [[nodiscard]] int64_t scratch_bytes(int64_t threads) const {
    return padded_bytes<float>(starts_[kPoints]) + padded_bytes<float>(inputs_) +
           threads * kPoints * (input_stride() + product_stride()) * int64_t{sizeof(float)};
  }

  void run(const Convolution& job) const {
    std::byte* scratch = job.scratch;
    auto* weights = take<float>(scratch, starts_[kPoints]);
    auto* zeros = take<float>(scratch, inputs_);
    std::fill_n(zeros, inputs_, 0.0F);
    const int64_t width = plain_.kernels.columns();
    job.machine.for_tasks(divide_up(plain_.outputs, width),
                          [&](int, int64_t panel) { transform_panel(job, panel * width, weights); });

    const int64_t rows = rows_.count - (groups_.count - 1);
    const int64_t tiles = divide_up(rows, plain_.kernels.rows());
    const int64_t blocks = std::min(tiles, round_up(divide_up(rows, block_rows_), job.machine.threads->count()));
    job.machine.for_tasks(blocks, [&](int thread, int64_t block) {
      const int64_t first = tiles * block / blocks * plain_.kernels.rows();
      const int64_t count = std::min(rows, tiles * (block + 1) / blocks * plain_.kernels.rows()) - first;
      float* inputs = reinterpret_cast<float*>(scratch) + thread * kPoints * (input_stride() + product_stride());
      float* products = inputs + kPoints * input_stride();
      const Cpu& cpu = job.machine.cpu;
      PITH_SIMD(cpu, transform_inputs)(job, rows_, groups_.lead,
                                       {first, count + groups_.count - 1, inputs, input_stride()}, zeros);
      for (int point = 0; point < kPoints; ++point) {
        if (groups_.at(point) == 0) continue;
        panels_at(point).multiply(cpu, count, inputs + point * input_stride() + groups_.first(point) * inputs_, inputs_,
                                  weights + starts_[point], products + point * product_stride(), plain_.outputs,
                                  are_far_);
      }
      PITH_SIMD(cpu, transform_outputs)(job, rows_, groups_, {first, count, products, product_stride()});
    });
  }

 private:
  [[nodiscard]] Panels panels_at(int point) const {
    Panels panels = plain_;
    panels.depth = groups_.at(point) * inputs_;
    return panels;
  }

  // In floats, from point to point. The slack also keeps the points off each other's cache sets.
  [[nodiscard]] int64_t input_stride() const {
    return padded_bytes<float>((block_rows_ + groups_.count) * inputs_) / 4;
  }
  [[nodiscard]] int64_t product_stride() const { return padded_bytes<float>(block_rows_ * plain_.outputs) / 4; }

  // The point 1 takes the bias, since it adds to all four outputs alike.
  void transform_panel(const Convolution& job, int64_t first_output, float* weights) const {
    const int64_t width = plain_.kernels.columns();
    const int64_t tap_floats = inputs_ * width;
    const float* plain = job.packed + plain_.offset(first_output);
    std::array<float*, kPoints> panels = {};
    for (int point = 0; point < kPoints; ++point) {
      panels[point] = weights + starts_[point] + panels_at(point).offset(first_output);
      std::fill_n(panels[point], width, 0.0F);
    }
    std::copy_n(plain, width, panels[0]);
    for (int64_t group = 0; group < groups_.count; ++group) {
      std::array<const float*, 5> taps = {};
      for (int64_t i = 0, tap = 4 * group - groups_.lead; i < (group + 1 < groups_.count ? 4 : 5); ++i, ++tap) {
        if (tap >= 0 && tap < groups_.taps) taps[i] = plain + width + tap * tap_floats;
      }
      std::array<float*, kPoints> targets = {};
      for (int point = 0; point < kPoints; ++point) {
        const int64_t own = group - groups_.first(point);
        if (own >= 0 && own < groups_.at(point)) targets[point] = panels[point] + width + own * tap_floats;
      }
      PITH_SIMD(job.machine.cpu, transform_group)(tap_floats, taps, targets);
    }
  }

  Panels plain_;
  TapGroups groups_;
  Rows rows_;
  int64_t inputs_;
  std::array<int64_t, kPoints + 1> starts_ = {};  // Of each point's panels, in floats.
  int64_t block_rows_ = 0;
  bool are_far_ = false;
};

bool supports(const Cpu& /*cpu*/, const Layer& layer) {
  const FilterShape& shape = layer.shape;
  return layer.allows_winograd && shape.is_one_long_row() && !layer.is_transposed && layer.narrow.block_depth == 0 &&
         shape.groups == 1 && shape.group_inputs >= 8 && layer.window.axes[2].stride == 1;
}

double cost(const Cpu& cpu, const Layer& layer) {
  // Fitted on Zen 3, to layers of 8 to 1024 channels and 8 to 4096 places.
  constexpr double kRow = 100;
  constexpr double kRowTransform = 50;     // For each vector of input or output channels.
  constexpr double kWeightTransform = 11;  // For each vector that it gives.
  const FilterShape& shape = layer.shape;
  const TapGroups groups(shape.kernel[2]);
  // Half a tile stands for a line's rounding. So the choice turns only once as a sound grows, and a shorter sound never
  // needs more scratch memory than a longer one.
  const WindowAxis& axis = layer.window.axes[2];
  const double rows = static_cast<double>(layer.window.output_lines()) *
                      (static_cast<double>(axis.output) / 4 +
                       static_cast<double>(axis.dilation) * (static_cast<double>(groups.count) - 0.5));
  const auto vectors = [&](int64_t channels) { return static_cast<double>(divide_up(channels, cpu.lanes())); };
  const double weights = static_cast<double>(groups.products() * shape.group_inputs) * vectors(shape.outputs);
  return weights * (rows + kWeightTransform) +
         rows * (kRow + (vectors(shape.group_inputs) + vectors(shape.outputs)) * kRowTransform);
}

}  // namespace

const Method kWinograd1dMethod = {
    .name = "winograd 1-D",
    .supports = supports,
    .cost = cost,
    .packed_bytes = [](const Cpu& cpu, const Layer& layer) { return kGemmMethod.packed_bytes(cpu, layer); },
    .pack = [](const Cpu& cpu, const Layer& layer, const Weights& weights, std::byte* workspace,
               std::byte* packed) { kGemmMethod.pack(cpu, layer, weights, workspace, packed); },
    .scratch_bytes =
        [](const Machine& machine, const Layer& layer) {
          return Winograd1d(machine, layer).scratch_bytes(machine.threads->count());
        },
    .run = [](const LayerRun& run) { Winograd1d(run.machine, run.layer).run(Convolution::of(run)); },
    .packs_as = &kGemmMethod};

}  // namespace pith::kernels
#endif
