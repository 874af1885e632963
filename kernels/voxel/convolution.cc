#include "kernels/voxel/convolution.h"

#include <hwy/cache_control.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/voxel/convolution.cc"
#include <hwy/foreach_target.h>

#include "kernels/base/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

using Pairs = std::span<const NeighbourMap::Pair>;

constexpr int64_t kLineFloats = 16;

template <int kVectors>
constexpr int kTileRows = kVectors == 1            ? 8
                          : HWY_TARGET == HWY_SSE2 ? 4
                                                   : 6;

// One tap of one block.
struct TapJob {
  static constexpr int64_t kRepeats = 16;  // Of the last pair, so that a tile can always be full and look at the next.

  int64_t channels;
  int64_t width;         // Of a row of sums: the output channels, rounded up to whole panels.
  const float* weights;  // Panels of [channels][vectors].
  int64_t pairs;
  const float* inputs[NeighbourMap::kBlock + kRepeats];
  float* targets[NeighbourMap::kBlock + kRepeats];

  // What has to come from memory is fetched a little at each cache line of a tile's inputs: the next tap's weights, and
  // the block's outputs and residual. Those are consecutive rows, unless the caller gave the sites out of order.
  uintptr_t next_weights;
  uintptr_t output;
  uintptr_t residual;
  uintptr_t output_step;
};

// A repeated row stores the same sums again.
template <int kRows, int kVectors>
HWY_INLINE void multiply_tile(TapJob& job, int64_t first) {
  const float* inputs[kRows];
  std::copy_n(job.inputs + first, kRows, inputs);
  float* const* targets = job.targets + first;
  const float* weights = job.weights;
  const int64_t channels = job.channels;
  HWY_UNROLL(1)
  for (int64_t column = 0; column < job.width; column += kVectors * kLanes) {
    Vec sums[kRows][kVectors];
    for (int r = 0; r < kRows; ++r) {
      for (int v = 0; v < kVectors; ++v) sums[r][v] = load(targets[r] + column + v * kLanes);
    }
    HWY_UNROLL(1)
    for (int64_t c = 0; c < channels;) {
      if (kRows == kTileRows<kVectors> && column == 0) {
        for (int r = 0; r < kRows; ++r) hwy::Prefetch(job.inputs[first + kRows + r] + c);
        fetch_to_second_level(job.output += job.output_step);
        fetch_to_second_level(job.residual += job.output_step);
      }
      // Only the layers with the widest panels have more weights than stay in the cache.
      for (int i = 0; kVectors == 4 && i < 3; ++i) fetch_to_second_level(job.next_weights += 64);
      HWY_UNROLL(1)
      for (const int64_t end = std::min(channels, c + kLineFloats); c < end; ++c, weights += kVectors * kLanes) {
        Vec w[kVectors];
        for (int v = 0; v < kVectors; ++v) w[v] = load(weights + v * kLanes);
        HWY_UNROLL(8)
        for (int r = 0; r < kRows; ++r) {
          const Vec x = splat(inputs[r][c]);
          for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(x, w[v], sums[r][v]);
        }
      }
    }
    float* rows[kRows];
    std::copy_n(targets, kRows, rows);
    for (int r = 0; r < kRows; ++r) {
      for (int v = 0; v < kVectors; ++v) store(sums[r][v], rows[r] + column + v * kLanes);
    }
  }
}

template <int kVectors>
HWY_NOINLINE void multiply_tap(TapJob& job) {
  constexpr int kRows = kTileRows<kVectors>;
  int64_t first = 0;
  for (; job.pairs - first > kRows / 2; first += kRows) multiply_tile<kRows, kVectors>(job, first);
  if (first < job.pairs) multiply_tile<kRows / 2, kVectors>(job, first);
}

void add_taps(const Convolution& job, const NeighbourMap& map, int64_t block, int64_t panel, float* sums) {
  const int64_t channels = job.shape.group_inputs;
  const int64_t outputs = job.shape.outputs;
  const int64_t width = round_up(outputs, panel);
  const auto weights_of = [&](int64_t tap) { return job.packed + (1 + tap * channels) * width; };
  auto multiply = panel == kLanes ? multiply_tap<1> : multiply_tap<2>;
  if constexpr (kRegisters == 32) multiply = panel == 4 * kLanes ? multiply_tap<4> : multiply;

  int64_t all_pairs = 0;
  for (int64_t tap = 0; tap < map.taps; ++tap) all_pairs += std::ssize(map.pairs(block, tap));
  const int64_t fetches = 1 + all_pairs / kTileRows<2> * divide_up(channels, kLineFloats);
  const std::span<const uint32_t> rows = map.rows(block);
  const float* residual = job.epilogue.residual != nullptr ? job.epilogue.residual : job.output;
  TapJob work;
  work.channels = channels;
  work.width = width;
  work.output = reinterpret_cast<uintptr_t>(job.output + rows[0] * outputs);
  work.residual = reinterpret_cast<uintptr_t>(residual + rows[0] * outputs);
  work.output_step = sizeof(float) * std::min(kLineFloats, divide_up(std::ssize(rows) * outputs, fetches));

  for (int64_t tap = 0; tap < map.taps; ++tap) {
    const Pairs pairs = map.pairs(block, tap);
    if (pairs.empty()) continue;
    const int64_t next_tap = tap + 1 < map.taps ? tap + 1 : 0;
    const Pairs next = map.pairs(block, next_tap);
    for (size_t i = 0; i < next.size(); i += kLineFloats) hwy::Prefetch(&next[i]);
    work.weights = weights_of(tap);
    work.next_weights = reinterpret_cast<uintptr_t>(weights_of(next_tap));
    work.pairs = std::ssize(pairs);
    for (size_t i = 0; i < pairs.size(); ++i) {
      work.inputs[i] = job.input + pairs[i].input() * channels;
      work.targets[i] = sums + pairs[i].position() * width;
    }
    std::fill_n(work.inputs + work.pairs, TapJob::kRepeats, work.inputs[work.pairs - 1]);
    std::fill_n(work.targets + work.pairs, TapJob::kRepeats, work.targets[work.pairs - 1]);
    multiply(work);
  }
}

void convolve_block(const Convolution& job, const NeighbourMap& map, int64_t block, int64_t panel, float* sums) {
  const int64_t outputs = job.shape.outputs;
  const int64_t width = round_up(outputs, panel);
  const std::span<const uint32_t> rows = map.rows(block);
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    for (int64_t c = 0; c < width; c += kLanes) store(load(job.packed + c), sums + i * width + c);
  }
  add_taps(job, map, block, panel, sums);

  // Rows may lie anywhere in the output, so a clamp is applied on the way there.
  const Epilogue clamp_only = {job.epilogue.activation};
  const Bounds bounds = clamp_only.bounds();
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    const int64_t offset = rows[i] * outputs;
    for (int64_t c = 0; c < outputs; c += kLanes) {
      Vec sum = load(sums + i * width + c);
      if (job.epilogue.residual != nullptr) sum += load(job.epilogue.residual + offset + c);
      store_up_to(clamp(sum, splat(bounds.low), splat(bounds.high)), job.output + offset + c, outputs - c);
    }
    clamp_only.finish(job.machine.cpu, {1, outputs, outputs}, job.output, offset);
  }
}

void pool_block(const NeighbourMap& map, int64_t block, int64_t channels, const float* input, float* output) {
  const std::span<const uint32_t> rows = map.rows(block);
  for (const uint32_t row : rows) std::fill_n(output + row * channels, channels, lowest<float>());
  for (int64_t tap = 0; tap < map.taps; ++tap) {
    for (const NeighbourMap::Pair pair : map.pairs(block, tap)) {
      const float* x = input + pair.input() * channels;
      float* y = output + rows[pair.position()] * channels;
      int64_t c = 0;
      for (; c + kLanes <= channels; c += kLanes) store(larger(load(y + c), load(x + c)), y + c);
      for (; c < channels; ++c) y[c] = maximum(y[c], x[c]);
    }
  }
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {

namespace {

// The widest panel that fits the registers and pads no more than the narrowest would, give or take a vector.
int64_t panel_width(const Cpu& cpu, const FilterShape& shape) {
  const int64_t vectors = divide_up(shape.outputs, cpu.lanes());
  return int64_t{cpu.lanes()} * (cpu.vector_registers() == 32 && vectors % 4 == 0 ? 4
                                 : vectors == 1 || vectors == 3                   ? 1
                                                                                  : 2);
}

int64_t padded_outputs(const Cpu& cpu, const FilterShape& shape) {
  return round_up(shape.outputs, panel_width(cpu, shape));
}

int64_t thread_scratch_bytes(const Cpu& cpu, const FilterShape& shape) {
  return padded_bytes<float>(NeighbourMap::kBlock * padded_outputs(cpu, shape));
}

}  // namespace

int64_t voxel_packed_floats(const Cpu& cpu, const FilterShape& shape) {
  return (1 + shape.depth()) * padded_outputs(cpu, shape);
}

// The bias, then [tap][panel][input channel][output channel of the panel].
void pack_voxel_filter(const Cpu& cpu, const FilterShape& shape, const float* weights, const float* bias,
                       float* packed) {
  const int64_t panel = panel_width(cpu, shape);
  const int64_t width = padded_outputs(cpu, shape);
  const int64_t channels = shape.group_inputs;
  std::fill_n(packed, voxel_packed_floats(cpu, shape), 0.0F);
  if (bias != nullptr) std::copy_n(bias, shape.outputs, packed);
  for (int64_t output = 0; output < shape.outputs; ++output) {
    for (int64_t tap = 0; tap < shape.taps(); ++tap) {
      float* column = packed + (1 + tap * channels) * width + output / panel * panel * channels + output % panel;
      for (int64_t c = 0; c < channels; ++c) column[c * panel] = *weights++;
    }
  }
}

int64_t voxel_scratch_bytes(const Machine& machine, const FilterShape& shape) {
  return machine.threads->count() * thread_scratch_bytes(machine.cpu, shape);
}

void convolve_voxels(const Convolution& job, const NeighbourMap& map) {
  const Cpu& cpu = job.machine.cpu;
  job.machine.for_tasks(map.blocks(), [&](int thread, int64_t block) {
    PITH_SIMD(cpu, convolve_block)(
        job, map, block, panel_width(cpu, job.shape),
        reinterpret_cast<float*>(job.scratch + thread * thread_scratch_bytes(cpu, job.shape)));
  });
}

void average_voxels(const Machine& machine, const NeighbourMap& map, int64_t channels, const float* input,
                    float* output) {
  machine.for_tasks(map.blocks(), [&](int, int64_t block) {
    const std::span<const uint32_t> rows = map.rows(block);
    float counts[NeighbourMap::kBlock] = {};
    for (const uint32_t row : rows) std::fill_n(output + row * channels, channels, 0.0F);
    for (int64_t tap = 0; tap < map.taps; ++tap) {
      for (const NeighbourMap::Pair pair : map.pairs(block, tap)) {
        float* sums = output + rows[pair.position()] * channels;
        activate(machine.cpu, {}, {1, channels, 0}, sums, input + pair.input() * channels, sums);
        ++counts[pair.position()];
      }
    }
    for (size_t i = 0; i < rows.size(); ++i) {
      float* sums = output + rows[i] * channels;
      activate(machine.cpu, {UnaryKind::kAffine, 1 / std::max(counts[i], 1.0F)}, {1, channels, 0}, sums, nullptr, sums);
    }
  });
}

void pool_voxels(const Machine& machine, const NeighbourMap& map, int64_t channels, const float* input, float* output) {
  machine.for_tasks(map.blocks(), [&](int, int64_t block) {
    PITH_SIMD(machine.cpu, pool_block)(map, block, channels, input, output);
  });
}

}  // namespace pith::kernels
#endif
