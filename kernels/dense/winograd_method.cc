// 3x3 convolution as Winograd's F(m, 3), after Lavin and Gray: each m x m tile of outputs takes (m + 2)^2 products for
// each pair of channels instead of 9 m^2. With B, G and A the fixed matrices of the three transforms,
//
//   output tile = A' [ sum over the input channels of (G weights G') * (B' input patch B) ] A
//
// where * multiplies position by position. So each of the (m + 2)^2 positions is a matrix product of its own, with a
// row for each tile. The weights are transformed when they are packed. A run takes a block of tiles that fits the cache
// through three steps: transform the inputs, multiply at each position, and transform the products into outputs.
#include "kernels/dense/methods.h"
#include "kernels/dense/panels.h"
#include "kernels/layer/costs.h"
#include "kernels/tensor/transpose.h"

#ifndef PITH_KERNELS_WINOGRAD_ONCE
#define PITH_KERNELS_WINOGRAD_ONCE
namespace pith::kernels {
namespace {

// F(4, 3) interpolates at 0, infinity, and both signs of these. They round far better than the usual 1 and 2.
constexpr float kA = 0.625F;
constexpr float kB = 1.5F;

// A tile's transformed values, as [position][channel]. Rows are padded so that they do not share cache sets.
struct TileLayout {
  TileLayout(int64_t positions, int64_t channels)
      : row(round_up(channels, 16) + (channels % 128 == 0 ? 16 : 0)), tile(positions * row + 16) {}
  int64_t row;
  int64_t tile;
};

// The first output of a tile.
struct Corner {
  int64_t image;
  int64_t y;
  int64_t x;
};

}  // namespace
}  // namespace pith::kernels
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/winograd_method.cc"
#include <hwy/foreach_target.h>

#include "kernels/base/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

// Each transform works along one axis. It reads with get(i), and writes with put(i, value).
template <int kSize, typename Get, typename Put>
HWY_INLINE void spread_inputs(const Get& get, const Put& put) {
  const Vec d1 = get(1);
  const Vec d2 = get(2);
  const Vec d3 = get(3);
  if constexpr (kSize == 2) {
    put(0, get(0) - d2);
    put(1, d1 + d2);
    put(2, d2 - d1);
    put(3, d3 - d1);
  } else {
    const Vec d4 = get(4);
    const auto end = [](Vec first, Vec second, Vec third) HWY_ATTR {
      return hn::MulAdd(first, splat(kA * kA * kB * kB), hn::NegMulAdd(second, splat(kA * kA + kB * kB), third));
    };
    const auto pair = [&](int i, float point, float other) HWY_ATTR {
      const Vec even = hn::NegMulAdd(d2, splat(other * other), d4);
      const Vec odd = hn::NegMulAdd(d1, splat(other * other), d3);
      put(i, hn::MulAdd(odd, splat(point), even));
      put(i + 1, hn::NegMulAdd(odd, splat(point), even));
    };
    put(0, end(get(0), d2, d4));
    pair(1, kA, kB);
    pair(3, kB, kA);
    put(5, end(d1, d3, get(5)));
  }
}

template <int kSize, typename Get, typename Put>
HWY_INLINE void spread_weights(const Get& get, const Put& put) {
  const auto pair = [&](int i, float point, float divisor) HWY_ATTR {
    const Vec even = hn::MulAdd(get(2), splat(point * point), get(0));
    put(i, hn::MulAdd(get(1), splat(point), even) * splat(1 / divisor));
    put(i + 1, hn::NegMulAdd(get(1), splat(point), even) * splat(1 / divisor));
  };
  put(0, get(0) * splat(kSize == 2 ? 1 : 1 / (kA * kA * kB * kB)));
  pair(1, kSize == 2 ? 1 : kA, kSize == 2 ? 2 : 2 * kA * kA * (kA * kA - kB * kB));
  if constexpr (kSize == 4) pair(3, kB, 2 * kB * kB * (kB * kB - kA * kA));
  put(kSize + 1, get(2));
}

template <int kSize, typename Get, typename Put>
HWY_INLINE void gather_outputs(const Get& get, const Put& put) {
  const Vec sum = get(1) + get(2);
  const Vec difference = get(1) - get(2);
  if constexpr (kSize == 2) {
    put(0, get(0) + sum);
    put(1, difference + get(3));
  } else {
    const Vec far_sum = get(3) + get(4);
    const Vec far_difference = get(3) - get(4);
    put(0, get(0) + sum + far_sum);
    put(1, hn::MulAdd(difference, splat(kA), far_difference * splat(kB)));
    put(2, hn::MulAdd(sum, splat(kA * kA), far_sum * splat(kB * kB)));
    put(3, hn::MulAdd(difference, splat(kA * kA * kA), hn::MulAdd(far_difference, splat(kB * kB * kB), get(5))));
  }
}

// From [3][3][channels] to [position][channels], with rows `pitch` apart.
template <int kSize>
void transform_weights(int64_t channels, const float* taps, int64_t pitch, float* target) {
  for (int64_t c = 0; c < channels; c += kLanes) {
    Vec half[kSize + 2][3];
    for (int64_t x = 0; x < 3; ++x) {
      spread_weights<kSize>([&](int64_t y) HWY_ATTR { return load(taps + (3 * y + x) * channels + c); },
                            [&](int y, Vec value) HWY_ATTR { half[y][x] = value; });
    }
    for (int64_t y = 0; y < kSize + 2; ++y) {
      spread_weights<kSize>([&](int x) HWY_ATTR { return half[y][x]; },
                            [&](int64_t x, Vec value)
                                HWY_ATTR { store(value, target + (y * (kSize + 2) + x) * pitch + c); });
    }
  }
}

template <int kSize, bool kBorder>
HWY_INLINE void transform_patch(const Convolution& job, InputPart part, Corner corner, int64_t pitch, float* target) {
  constexpr int64_t kSide = kSize + 2;
  const WindowAxis down = job.window.axes[1];
  const WindowAxis across = job.window.axes[2];
  const int64_t channels = part.channels;
  const int64_t stride = part.stride;
  const int64_t top = corner.y - down.pad;
  const int64_t left = corner.x - across.pad;
  const int64_t first = ((corner.image * down.input + top) * across.input + left) * stride;
  const float* input = part.data;
  for (int64_t next = 0; next < channels; next += kLanes) {
    // A last vector steps back, so as not to run over into the next part's places.
    const int64_t c = job.parts.empty() ? next : std::min(next, channels - kLanes);
    Vec half[kSide][kSide];
    HWY_UNROLL(1)
    for (int64_t x = 0; x < kSide; ++x) {
      const auto pixel = [&](int64_t y) HWY_ATTR {
        if (kBorder && !(down.contains(top + y) && across.contains(left + x))) return hn::Zero(kTag);
        return load(input + (first + (y * across.input + x) * stride + c));
      };
      spread_inputs<kSize>(pixel, [&](int y, Vec value) HWY_ATTR { half[y][x] = value; });
    }
    HWY_UNROLL(1)
    for (int64_t y = 0; y < kSide; ++y) {
      spread_inputs<kSize>([&](int x) HWY_ATTR { return half[y][x]; },
                           [&](int64_t x, Vec value) HWY_ATTR { store(value, target + (y * kSide + x) * pitch + c); });
    }
  }
}

template <int kSize>
void transform_input(const Convolution& job, Corner corner, int64_t pitch, float* target) {
  const auto is_inside = [](const WindowAxis& axis, int64_t start) {
    return start >= axis.pad && start - axis.pad + kSize + 2 <= axis.input;
  };
  const InputPart whole = {job.input, job.shape.group_inputs, job.shape.group_inputs};
  HWY_UNROLL(1)
  for (const InputPart& part : job.parts.empty() ? InputParts(&whole, 1) : job.parts) {
    if (is_inside(job.window.axes[1], corner.y) && is_inside(job.window.axes[2], corner.x)) {
      transform_patch<kSize, false>(job, part, corner, pitch, target);
    } else {
      transform_patch<kSize, true>(job, part, corner, pitch, target);
    }
    target += part.channels;
  }
}

template <int kSize>
void transform_output(const Convolution& job, Corner corner, int64_t pitch, const float* products) {
  constexpr int64_t kSide = kSize + 2;
  const int64_t channels = job.shape.outputs;
  const int64_t stride = job.output_stride;
  const int64_t line = job.window.axes[2].output * stride;
  const int64_t height = std::min<int64_t>(kSize, job.window.axes[1].output - corner.y);
  const int64_t width = std::min<int64_t>(kSize, job.window.axes[2].output - corner.x);
  const int64_t first = (corner.image * job.window.axes[1].output + corner.y) * line + corner.x * stride;
  const Epilogue clamp_only = {job.epilogue.activation};
  const Vec low = splat(clamp_only.bounds().low);
  const Vec high = splat(clamp_only.bounds().high);
  const float* residual = job.epilogue.residual;
  float* output = job.output;
  for (int64_t c = 0; c < channels; c += kLanes) {
    const Vec bias = load(job.packed + c);
    Vec half[kSize][kSide];
    HWY_UNROLL(1)
    for (int64_t x = 0; x < kSide; ++x) {
      gather_outputs<kSize>([&](int64_t y) HWY_ATTR { return load(products + (y * kSide + x) * pitch + c); },
                            [&](int y, Vec value) HWY_ATTR { half[y][x] = value; });
    }
    HWY_UNROLL(1)
    for (int64_t y = 0; y < height; ++y) {
      const auto finish = [&](int64_t x, Vec value) HWY_ATTR {
        if (x >= width) return;
        const int64_t offset = first + y * line + x * stride + c;
        value += residual != nullptr ? bias + load(residual + offset) : bias;
        store_up_to(clamp(value, low, high), output + offset, channels - c);
      };
      gather_outputs<kSize>([&](int x) HWY_ATTR { return half[y][x]; }, finish);
    }
  }
  HWY_UNROLL(1)
  for (int64_t y = 0; y < height; ++y)
    clamp_only.finish(job.machine.cpu, {width, channels, stride}, output, first + y * line);
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {

namespace {

// The packed weights are the bias, then a matrix for each position.
template <int kSize>
class Winograd {
 public:
  static constexpr int64_t kPositions = int64_t{kSize + 2} * (kSize + 2);

  static constexpr Method method(const char* name) {
    Method row = {name, supports, cost, packed_bytes, pack, scratch_bytes, run};
    row.reads_parts = reads_parts;
    row.writes_with_room = true;
    return row;
  }

 private:
  static bool reads_parts(const Cpu& cpu, const Layer& /*layer*/, InputParts parts) {
    return std::ranges::all_of(parts, [&](const InputPart& part) { return part.channels >= cpu.lanes(); });
  }

  static bool supports(const Cpu& /*cpu*/, const Layer& layer) {
    const auto is_plain = [](const WindowAxis& axis) { return axis.stride == 1 && axis.dilation == 1; };
    return layer.allows_winograd && !layer.is_transposed && layer.shape.groups == 1 && layer.shape.group_inputs >= 8 &&
           layer.shape.kernel == std::array<int64_t, 3>{1, 3, 3} && std::ranges::all_of(layer.window.axes, is_plain);
  }

  static double cost(const Cpu& cpu, const Layer& layer) {
    constexpr double kInputTransform = 6;  // For each position and vector of channels.
    constexpr double kOutputTransform = 5;
    constexpr double kFetch = 1.2;                               // For each weight that has to come from memory.
    constexpr double kWorthItsMemory = kSize == 2 ? 0.87 : 0.8;  // The share of a direct layer's time that it may take.
    const FilterShape& shape = layer.shape;
    const auto& [depth, height, width] = layer.window.axes;
    const int64_t tiles =
        layer.window.batch * depth.output * divide_up(height.output, kSize) * divide_up(width.output, kSize);
    const auto vectors = [&](int64_t channels) { return static_cast<double>(divide_up(channels, cpu.lanes())); };
    const auto fetching = [&](int64_t taps) {
      const int64_t weights = taps * shape.outputs * shape.group_inputs;
      return weights * int64_t{sizeof(float)} > cpu.l2_bytes ? kFetch * static_cast<double>(weights) : 0;
    };
    const double tile = vectors(shape.outputs) * (static_cast<double>(shape.group_inputs) + kOutputTransform) +
                        vectors(shape.group_inputs) * kInputTransform;
    return (static_cast<double>(kPositions * std::max<int64_t>(tiles, 4)) * tile + fetching(kPositions)) /
               kWorthItsMemory -
           fetching(9);
  }

  static int64_t packed_bytes(const Cpu& cpu, const Layer& layer) {
    return bias_floats(layer.shape) * int64_t{sizeof(float)} + kPositions * panels_of(cpu, layer.shape).bytes();
  }

  // A panel of outputs is transposed first, so that the transform writes whole rows of it.
  static void pack(const Cpu& cpu, const Layer& layer, const Weights& weights, std::byte* /*workspace*/,
                   std::byte* memory) {
    const FilterShape& shape = layer.shape;
    auto* packed = reinterpret_cast<float*>(memory);
    constexpr int64_t kStep = 16;
    const Panels panels = panels_of(cpu, shape);
    const int64_t width = panels.kernels.columns();
    std::fill_n(packed, bias_floats(shape), 0.0F);
    if (weights.bias != nullptr) std::copy_n(weights.bias, shape.outputs, packed);
    float taps[9 * kStep * Microkernels::kMaxColumns] = {};
    for (int64_t first = 0; first < shape.outputs; first += width) {
      float* panel = packed + bias_floats(shape) + panels.offset(first);
      for (int64_t position = 0; position < kPositions; ++position)
        std::fill_n(panel + position * panels.floats(), width, 0.0F);
      for (int64_t input = 0; input < shape.group_inputs; input += kStep) {
        const int64_t steps = std::min(kStep, shape.group_inputs - input);
        for (int64_t tap = 0; tap < 9; ++tap) {
          transpose(cpu, std::min(width, shape.outputs - first), steps,
                    weights.floats + first * shape.depth() + tap * shape.group_inputs + input, shape.depth(),
                    taps + tap * steps * width, width);
        }
        PITH_SIMD(cpu, transform_weights<kSize>)(steps * width, taps, panels.floats(), panel + (1 + input) * width);
      }
    }
  }

  static int64_t scratch_bytes(const Machine& machine, const Layer& layer) {
    Winograd plan(machine, layer.shape, layer.window);
    plan.block_tiles_ = plan.most_block_tiles_;  // So that a smaller window never needs more.
    return (plan.shares_blocks_ ? 1 : machine.threads->count()) * plan.block_bytes();
  }

  static void run(const LayerRun& layer_run) {
    const Convolution job = Convolution::of(layer_run);
    const Winograd plan(job.machine, job.shape, job.window);
    Threads alone;
    (plan.shares_blocks_ ? alone : *job.machine.threads).for_tasks(plan.blocks_, [&](int thread, int64_t block) {
      if (!job.machine.is_stopped())
        plan.run_block(job, block, plan.shares_blocks_ ? *job.machine.threads : alone,
                       job.scratch + thread * plan.block_bytes());
    });
  }

  Winograd(const Machine& machine, const FilterShape& shape, const Window& window)
      : panels_(panels_of(machine.cpu, shape)),
        inputs_(kPositions, shape.group_inputs),
        products_(kPositions, shape.outputs),
        down_(divide_up(window.axes[1].output, kSize)),
        across_(divide_up(window.axes[2].output, kSize)),
        tiles_(window.batch * window.axes[0].output * down_ * across_) {
    // A block stays in the second-level cache, unless that would mean reading large weights too often.
    const int64_t rows = panels_.kernels.rows();
    const bool has_large_weights = kPositions * panels_.floats() * int64_t{sizeof(float)} > machine.cpu.l2_bytes;
    const int64_t fitting =
        machine.cpu.l2_bytes / 2 / ((inputs_.tile + products_.tile) * int64_t{sizeof(float)}) / rows;
    most_block_tiles_ = std::min(tiles_, rows * std::clamp<int64_t>(fitting, has_large_weights ? 9 : 2, 9));
    blocks_ = divide_up(tiles_, most_block_tiles_);
    block_tiles_ = std::min(tiles_, round_up(divide_up(tiles_, blocks_), rows));
    blocks_ = divide_up(tiles_, block_tiles_);
    shares_blocks_ = blocks_ < int64_t{4} * machine.threads->count();
  }

  static Panels panels_of(const Cpu& cpu, const FilterShape& shape) { return {cpu, shape.outputs, shape.group_inputs}; }
  static int64_t bias_floats(const FilterShape& shape) { return round_up(shape.outputs, 16); }

  [[nodiscard]] int64_t block_bytes() const {
    return padded_bytes<float>(block_tiles_ * inputs_.tile) + padded_bytes<float>(block_tiles_ * products_.tile);
  }
  [[nodiscard]] Corner corner_of(int64_t tile) const {
    return {tile / (down_ * across_), tile / across_ % down_ * kSize, tile % across_ * kSize};
  }

  void run_block(const Convolution& job, int64_t block, Threads& threads, std::byte* scratch) const {
    const Cpu& cpu = job.machine.cpu;
    const int64_t first = block * block_tiles_;
    const int64_t count = std::min(block_tiles_, tiles_ - first);
    auto* inputs = take<float>(scratch, block_tiles_ * inputs_.tile);
    auto* products = reinterpret_cast<float*>(scratch);
    threads.for_tasks(count, [&](int, int64_t i) {
      PITH_SIMD(cpu, transform_input<kSize>)(job, corner_of(first + i), inputs_.row, inputs + i * inputs_.tile);
    });
    threads.for_tasks(kPositions, [&](int, int64_t position) {
      const float* weights = job.packed + bias_floats(job.shape) + position * panels_.floats();
      const float* rows = inputs + position * inputs_.row;
      float* results = products + position * products_.row;
      panels_.multiply(cpu, count, rows, inputs_.tile, weights, results, products_.tile,
                       outgrow_cache(cpu, kPositions * panels_.bytes()));
    });
    threads.for_tasks(count, [&](int, int64_t i) {
      PITH_SIMD(cpu, transform_output<kSize>)(job, corner_of(first + i), products_.row, products + i * products_.tile);
    });
  }

  Panels panels_;
  TileLayout inputs_;
  TileLayout products_;
  int64_t down_;
  int64_t across_;
  int64_t tiles_;
  int64_t blocks_ = 0;
  int64_t block_tiles_ = 0;
  int64_t most_block_tiles_ = 0;
  bool shares_blocks_ = false;  // With few blocks, all threads work on each in turn.
};

}  // namespace

constinit const Method kWinograd2Method = Winograd<2>::method("winograd2");
constinit const Method kWinograd4Method = Winograd<4>::method("winograd4");

}  // namespace pith::kernels
#endif
