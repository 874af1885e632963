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

// One tap of one block.
struct TapJob {
  const float* input;
  int64_t channels;
  const float* weights;  // Panels of [channels][vectors].
  float* sums;
  int64_t width;  // Of a row of sums: the output channels, rounded up to whole panels.
};

// Rows past the end repeat the last pair, and so store the same sums again.
template <int kRows, int kVectors>
HWY_INLINE void multiply_tile(const TapJob& job, Pairs pairs) {
  const float* inputs[kRows];
  float* targets[kRows];
  for (size_t r = 0; r < kRows; ++r) {
    const NeighbourMap::Pair pair = pairs[std::min(r, pairs.size() - 1)];
    inputs[r] = job.input + pair.input() * job.channels;
    targets[r] = job.sums + pair.position() * job.width;
  }
  const float* weights = job.weights;
  HWY_UNROLL(1)
  for (int64_t column = 0; column < job.width; column += kVectors * kLanes) {
    Vec sums[kRows][kVectors];
    for (int r = 0; r < kRows; ++r) {
      for (int v = 0; v < kVectors; ++v) sums[r][v] = load(targets[r] + column + v * kLanes);
    }
    HWY_UNROLL(1)
    for (int64_t c = 0; c < job.channels; ++c, weights += kVectors * kLanes) {
      Vec w[kVectors];
      for (int v = 0; v < kVectors; ++v) w[v] = load(weights + v * kLanes);
      HWY_UNROLL(8)
      for (int r = 0; r < kRows; ++r) {
        const Vec x = splat(inputs[r][c]);
        for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(x, w[v], sums[r][v]);
      }
    }
    for (int r = 0; r < kRows; ++r) {
      for (int v = 0; v < kVectors; ++v) store(sums[r][v], targets[r] + column + v * kLanes);
    }
  }
}

template <int kVectors>
HWY_NOINLINE void multiply_tap(const TapJob& shared, Pairs pairs) {
  constexpr int kRows = kVectors == 1 ? 8 : HWY_TARGET == HWY_SSE2 ? 4 : 6;
  const TapJob job = shared;
  for (; pairs.size() > kRows / 2; pairs = pairs.subspan(std::min<size_t>(kRows, pairs.size()))) {
    for (size_t next = kRows; next < std::min<size_t>(size_t{2} * kRows, pairs.size()); ++next) {
      for (int64_t c = 0; c < job.channels; c += 16) hwy::Prefetch(job.input + pairs[next].input() * job.channels + c);
    }
    multiply_tile<kRows, kVectors>(job, pairs);
  }
  if (!pairs.empty()) multiply_tile<kRows / 2, kVectors>(job, pairs);
}

void convolve_block(const Convolution& job, const NeighbourMap& map, int64_t block, int64_t panel, float* sums) {
  const int64_t outputs = job.shape.outputs;
  const int64_t width = round_up(outputs, panel);
  const std::span<const uint32_t> rows = map.rows(block);
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    for (int64_t c = 0; c < width; c += kLanes) store(load(job.packed + c), sums + i * width + c);
  }
  auto multiply = panel == kLanes ? multiply_tap<1> : multiply_tap<2>;
  if constexpr (kRegisters == 32) multiply = panel == 4 * kLanes ? multiply_tap<4> : multiply;
  for (int64_t tap = 0; tap < map.taps; ++tap) {
    multiply({job.input, job.shape.group_inputs, job.packed + (1 + tap * job.shape.group_inputs) * width, sums, width},
             map.pairs(block, tap));
  }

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
