// A tile of pixels is transposed into a panel with a row for each input, so that one weight multiplies whole vectors of
// pixels. The results are transposed back a few outputs at a time, while they are in the first-level cache.
#include "kernels/pruned/method.h"

#include <cstring>
#include <numeric>

#include "kernels/dense/patches.h"
#include "kernels/layer/costs.h"

#ifndef PITH_KERNELS_PRUNED_METHOD_ONCE
#define PITH_KERNELS_PRUNED_METHOD_ONCE
namespace pith::kernels {
namespace {

constexpr int64_t kGroup = 16;  // Outputs that are transposed back together: a cache line of each pixel.

// The arrays of the packed weights.
struct Blocks {
  Blocks(const FilterShape& shape, const float* packed) {
    auto* next = reinterpret_cast<std::byte*>(const_cast<float*>(packed));
    bias = take<float>(next, round_up(shape.outputs, kGroup));
    starts = take<uint32_t>(next, round_up(shape.outputs, kGroup) / shape.block_rows + 1);
    inputs = take<uint32_t>(next, shape.blocks);
    weights = reinterpret_cast<float*>(next);
  }

  float* bias;
  uint32_t* starts;  // Of each row of blocks.
  uint32_t* inputs;
  float* weights;
};

// The vectors of pixels whose sums fit the registers.
constexpr int most_vectors(int64_t block_rows, int registers) {
  return block_rows == 4 ? (registers == 32 ? 4 : 3) : block_rows == 2 ? 6 : 8;
}

struct Tile {
  int64_t first_pixel;
  int64_t pixels;
  int64_t first_output;
  int64_t end_output;
};

}  // namespace
}  // namespace pith::kernels
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/pruned/method.cc"
#include <hwy/foreach_target.h>

#include "kernels/base/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

// Between the rows of a group's results. A constant spares a register for each, and this one spreads them over the
// cache.
constexpr int64_t kResultPitch = (most_vectors(1, kRegisters) + 1) * kLanes;

// `pixel(i)` is the address of `length` floats. Up to seven more rows of the panel are overwritten.
template <typename Pixel>
HWY_INLINE void fill_panel(int64_t width, int64_t length, const Pixel& pixel, float* panel) {
  for (int64_t first = 0; first < width; first += kLanes) {
    const float* rows[kLanes];
    for (int64_t i = 0; i < kLanes; ++i) rows[i] = pixel(first + i);
    HWY_UNROLL(1)
    for (int64_t c = 0; c < length; c += kMostColumns) {
      Vec columns[kMostColumns];
      load_columns([&](int64_t i) HWY_ATTR { return rows[i] + c; }, columns);
      for (int i = 0; i < kMostColumns; ++i) store(columns[i], panel + (c + i) * width + first);
    }
  }
}

template <int kRows, int kVectors>
HWY_NOINLINE void multiply_group(const Blocks& shared, int64_t first_output, const float* panel, float* results) {
  constexpr int64_t kWidth = kVectors * kLanes;
  const Blocks blocks = shared;
  const uint32_t* start = blocks.starts + first_output / kRows;
  const uint32_t* input = blocks.inputs + *start;
  const float* weights = blocks.weights + int64_t{*start} * kRows;
  HWY_UNROLL(1)
  for (int64_t output = 0; output < kGroup; output += kRows) {
    Vec sums[kRows][kVectors];
    for (int r = 0; r < kRows; ++r) {
      for (int v = 0; v < kVectors; ++v) sums[r][v] = splat(blocks.bias[first_output + output + r]);
    }
    HWY_UNROLL(1)
    for (const uint32_t* end = blocks.inputs + *++start; input != end; ++input, weights += kRows) {
      const float* x = panel + *input * kWidth;
      // Two rows at a time: four weights would not fit the registers beside the sums.
      HWY_UNROLL(2)
      for (int r = 0; r < kRows; r += 2) {
        const Vec upper = splat(weights[r]);
        const Vec lower = splat(weights[kRows > 1 ? r + 1 : r]);
        for (int v = 0; v < kVectors; ++v) {
          const Vec pixels = load(x + v * kLanes);
          sums[r][v] = hn::MulAdd(upper, pixels, sums[r][v]);
          if constexpr (kRows > 1) sums[r + 1][v] = hn::MulAdd(lower, pixels, sums[r + 1][v]);
        }
        if constexpr (kRows * kVectors == 12) keep_order();
      }
    }
    for (int r = 0; r < kRows; ++r) {
      for (int v = 0; v < kVectors; ++v) store(sums[r][v], results + (output + r) * kResultPitch + v * kLanes);
    }
  }
}

template <int kRows, int kVectors = most_vectors(kRows, kRegisters)>
auto multiplier_for(int64_t vectors) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return multiplier_for<kRows, kVectors - 1>(vectors);
  }
  return multiply_group<kRows, kVectors>;
}

// `residual` and `output` point at the group's first output of the tile's first pixel.
template <bool kHasResidual>
HWY_INLINE void write_group(const float* results, int64_t pixels, int64_t outputs, int64_t stride, Bounds bounds,
                            const float* residual, float* output) {
  const Vec low = splat(bounds.low);
  const Vec high = splat(bounds.high);
  const auto write = [&](int64_t pixel, int64_t first, int64_t count, int64_t lanes) HWY_ATTR {
    Vec rows[kMostColumns];
    load_columns([&](int64_t i) HWY_ATTR { return results + (first + i) * kResultPitch + pixel; }, rows);
    HWY_UNROLL(8)
    for (int64_t i = 0; i < kMostColumns; ++i) {
      const int64_t offset = (pixel + i) * stride + first;
      if (i < count)
        store_up_to(clamp(kHasResidual ? rows[i] + load(residual + offset) : rows[i], low, high), output + offset,
                    lanes);
    }
  };
  int64_t pixel = 0;
  for (; outputs == kGroup && pixel + kMostColumns <= pixels; pixel += kMostColumns) {
    for (int64_t first = 0; first < kGroup; first += kLanes) write(pixel, first, kMostColumns, kLanes);
  }
  for (; pixel < pixels; pixel += kMostColumns) {
    for (int64_t first = 0; first < outputs; first += kLanes) write(pixel, first, pixels - pixel, outputs - first);
  }
}

void run_tile(const Convolution& job, const Tile& tile, float* panel, Patches& patches) {
  const int64_t width = round_up(tile.pixels, kLanes);
  if (job.window.is_pointwise()) {
    const int64_t depth = job.shape.group_inputs;
    fill_panel(
        width, depth,
        [&](int64_t i) HWY_ATTR { return job.input + (tile.first_pixel + std::min(i, tile.pixels - 1)) * depth; },
        panel);
  } else {
    const float** table = patches.locate(job.input, tile.first_pixel, tile.pixels, width);
    for (int64_t segment = 0; segment < patches.segments(); ++segment, table += width) {
      fill_panel(
          width, patches.length(), [&](int64_t i) HWY_ATTR { return table[i]; },
          panel + segment * patches.length() * width);
    }
  }

  const int64_t vectors = width / kLanes;
  const auto multiply = job.shape.block_rows == 4   ? multiplier_for<4>(vectors)
                        : job.shape.block_rows == 2 ? multiplier_for<2>(vectors)
                                                    : multiplier_for<1>(vectors);
  const Blocks blocks(job.shape, job.packed);
  const Epilogue clamp_only = {job.epilogue.activation};
  const int64_t stride = job.shape.outputs;
  alignas(kAlignment) float results[kGroup * kResultPitch];
  for (int64_t first = tile.first_output; first < tile.end_output; first += kGroup) {
    multiply(blocks, first, panel, results);
    const int64_t outputs = std::min(kGroup, tile.end_output - first);
    const int64_t offset = tile.first_pixel * stride + first;
    if (job.epilogue.residual != nullptr) {
      write_group<true>(results, tile.pixels, outputs, stride, clamp_only.bounds(), job.epilogue.residual + offset,
                        job.output + offset);
    } else {
      write_group<false>(results, tile.pixels, outputs, stride, clamp_only.bounds(), nullptr, job.output + offset);
    }
  }
  clamp_only.finish(job.machine.cpu, {tile.pixels, tile.end_output - tile.first_output, stride}, job.output,
                    tile.first_pixel * stride + tile.first_output);
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {

namespace {

// Calls visit(row of blocks, input, rows that exist) for each block that is kept.
template <typename Visit>
void for_blocks(const FilterShape& shape, const float* weights, const Visit& visit) {
  const int64_t depth = shape.depth();
  for (int64_t first = 0; first < shape.outputs; first += shape.block_rows) {
    const int64_t rows = std::min(shape.block_rows, shape.outputs - first);
    for (int64_t input = 0; input < depth; ++input) {
      bool is_kept = false;
      for (int64_t r = 0; r < rows; ++r) is_kept |= weights[(first + r) * depth + input] != 0;
      if (is_kept) visit(first / shape.block_rows, input, rows);
    }
  }
}

bool supports(const Cpu& /*cpu*/, const Layer& layer) {
  return layer.is_pruned && !layer.is_transposed && layer.shape.groups == 1;
}

double cost(const Cpu& cpu, const Layer& layer) {
  constexpr double kLatency = 8;  // Each block waits for the one before it, however few pixels there are.
  if (layer.forces_sparse) return 0;
  const CpuCosts& costs = costs_of(cpu);
  const FilterShape& shape = layer.shape;
  const auto vectors = static_cast<double>(divide_up(layer.window.output_pixels(), cpu.lanes()));
  const double products =
      static_cast<double>(shape.blocks) * std::max(kLatency, vectors * costs.sparse_block[shape.block_rows / 2]);
  const double transposes = static_cast<double>(shape.depth()) * costs.sparse_input +
                            static_cast<double>(shape.outputs) * costs.sparse_output;
  return costs.sparse_margin * (products + vectors * transposes);
}

int64_t packed_bytes(const Cpu& /*cpu*/, const Layer& layer) {
  const FilterShape& shape = layer.shape;
  const int64_t outputs = round_up(shape.outputs, kGroup);
  return padded_bytes<float>(outputs) + padded_bytes<uint32_t>(outputs / shape.block_rows + 1) +
         padded_bytes<uint32_t>(shape.blocks) + shape.blocks * shape.block_rows * int64_t{sizeof(float)};
}

bool is_sound(const Layer& layer, const std::byte* packed) {
  const FilterShape& shape = layer.shape;
  const Blocks blocks(shape, reinterpret_cast<const float*>(packed));
  const int64_t rows = round_up(shape.outputs, kGroup) / shape.block_rows;
  return std::is_sorted(blocks.starts, blocks.starts + rows + 1) && blocks.starts[rows] == shape.blocks &&
         std::all_of(blocks.inputs, blocks.inputs + shape.blocks,
                     [&](uint32_t input) { return input < shape.depth(); });
}

void pack(const Cpu& cpu, const Layer& layer, const Weights& given, std::byte* /*workspace*/, std::byte* packed) {
  const FilterShape& shape = layer.shape;
  const float* weights = given.floats;
  std::memset(packed, 0, static_cast<size_t>(packed_bytes(cpu, layer)));
  const Blocks blocks(shape, reinterpret_cast<const float*>(packed));
  if (given.bias != nullptr) std::copy_n(given.bias, shape.outputs, blocks.bias);
  int64_t count = 0;
  for_blocks(shape, weights, [&](int64_t row, int64_t input, int64_t rows) {
    if (count == shape.blocks) return;  // Only if the count came from a forged cache.
    for (int64_t r = 0; r < rows; ++r)
      blocks.weights[count * shape.block_rows + r] = weights[(row * shape.block_rows + r) * shape.depth() + input];
    blocks.inputs[count++] = static_cast<uint32_t>(input);
    ++blocks.starts[row + 1];
  });
  std::partial_sum(blocks.starts, blocks.starts + round_up(shape.outputs, kGroup) / shape.block_rows + 1,
                   blocks.starts);
}

// A deep layer takes fewer, so that its panel stays in the second-level cache.
int64_t tile_vectors(const Cpu& cpu, const FilterShape& shape) {
  const int64_t fitting = cpu.l2_bytes / 4 / ((shape.depth() + 1) * cpu.lanes() * int64_t{sizeof(float)});
  return std::clamp<int64_t>(fitting, shape.block_rows == 1 ? 4 : 3,
                             most_vectors(shape.block_rows, cpu.vector_registers()));
}

int64_t panel_floats(const Cpu& cpu, const FilterShape& shape) {
  return (shape.depth() + 7) * tile_vectors(cpu, shape) * cpu.lanes();
}

Patches patches_for(const Cpu& cpu, const FilterShape& shape, const Window& window) {
  return {shape, window, tile_vectors(cpu, shape) * cpu.lanes()};
}

int64_t thread_scratch_bytes(const Cpu& cpu, const FilterShape& shape, const Window& window) {
  return padded_bytes<float>(panel_floats(cpu, shape)) +
         (window.is_pointwise() ? 0 : patches_for(cpu, shape, window).scratch_bytes());
}

int64_t scratch_bytes(const Machine& machine, const Layer& layer) {
  return machine.threads->count() * thread_scratch_bytes(machine.cpu, layer.shape, layer.window);
}

void run(const LayerRun& layer_run) {
  const Convolution job = Convolution::of(layer_run);
  const Cpu& cpu = job.machine.cpu;
  const int64_t pixels = job.window.output_pixels();
  const int64_t vectors = divide_up(pixels, cpu.lanes());
  const int64_t tiles = divide_up(vectors, tile_vectors(cpu, job.shape));
  const int64_t threads = job.machine.threads->count();
  const int64_t slice =
      round_up(divide_up(job.shape.outputs, tiles < 4 * threads && tiles % threads != 0 ? threads : 1), kGroup);
  const int64_t slices = divide_up(job.shape.outputs, slice);
  const int64_t thread_bytes = thread_scratch_bytes(cpu, job.shape, job.window);
  job.machine.for_tasks(tiles * slices, [&](int thread, int64_t task) {
    // The first tiles take one vector more than the others.
    const auto start_of = [&](int64_t tile) {
      return std::min(pixels, (tile * (vectors / tiles) + std::min(tile, vectors % tiles)) * cpu.lanes());
    };
    const int64_t first_pixel = start_of(task % tiles);
    const int64_t first_output = task / tiles * slice;
    std::byte* scratch = job.scratch + thread * thread_bytes;
    auto* panel = take<float>(scratch, panel_floats(cpu, job.shape));
    Patches patches = patches_for(cpu, job.shape, job.window);
    if (!job.window.is_pointwise()) patches.attach(scratch);
    PITH_SIMD(cpu, run_tile)(job,
                             {first_pixel, start_of(task % tiles + 1) - first_pixel, first_output,
                              std::min(job.shape.outputs, first_output + slice)},
                             panel, patches);
  });
}

}  // namespace

const Method kPrunedMethod = {.name = "sparse",
                              .supports = supports,
                              .cost = cost,
                              .packed_bytes = packed_bytes,
                              .pack = pack,
                              .scratch_bytes = scratch_bytes,
                              .run = run,
                              .suits_bands = true,
                              .is_sound = is_sound};

int64_t count_blocks(const FilterShape& shape, const float* weights) {
  int64_t count = 0;
  for_blocks(shape, weights, [&](int64_t, int64_t, int64_t) { ++count; });
  return count;
}

}  // namespace pith::kernels
#endif
