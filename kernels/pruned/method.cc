// A tile of pixels is transposed into a panel with a row for each input, so that one weight multiplies whole vectors of
// pixels. That is done a slab of inputs at a time (bundles.h). The sums are transposed back a window of outputs at a
// time, while they are in the first-level cache.
#include "kernels/pruned/method.h"

#include <cstring>

#include "kernels/dense/patches.h"
#include "kernels/layer/costs.h"
#include "kernels/pruned/bundles.h"
#include "kernels/xnnpack/microkernels.h"

#ifndef PITH_KERNELS_PRUNED_METHOD_ONCE
#define PITH_KERNELS_PRUNED_METHOD_ONCE
namespace pith::kernels {
namespace {

struct Tile {
  int64_t first_pixel;
  int64_t pixels;
  int64_t first_output;
  int64_t end_output;
  float* panel;
  float* sums;  // Of one window, or with several slabs of all. Like the panel, it has a row of pixels for each.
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

constexpr int kTileVectors = tile_vectors(kRegisters);
constexpr int64_t kPitch = kTileVectors * kLanes;  // Between the rows of the panel, and of the sums.

// Transposes `length` floats of each pixel. Up to seven more rows of the panel are overwritten.
HWY_NOINLINE void fill_panel(int64_t pixels, const float* const* table, int64_t offset, int64_t length, float* panel) {
  HWY_UNROLL(1)
  for (int64_t first = 0; first < pixels; first += kLanes) {
    const float* rows[kLanes];
    for (int64_t i = 0; i < kLanes; ++i) rows[i] = table[first + i];
    float* row = panel + first;
    HWY_UNROLL(1)
    for (int64_t c = offset; c < offset + length; c += kMostColumns, row += kMostColumns * kPitch) {
      Vec columns[kMostColumns];
      load_columns([&](int64_t i) HWY_ATTR { return rows[i] + c; }, columns);
      for (int i = 0; i < kMostColumns; ++i) store(columns[i], row + i * kPitch);
    }
  }
}

template <int kBlockRows, int kVectors>
HWY_INLINE void take_step(const uint16_t* places, const float* weights, const float* panel,
                          Vec (&sums)[kBundleOutputs][kVectors]) {
  const auto add = [&](int output, Vec weight, const auto& input) HWY_ATTR {
    for (int v = 0; v < kVectors; ++v) sums[output][v] = hn::MulAdd(weight, input(v), sums[output][v]);
    for (int v = 0; v < kVectors; ++v) keep_in_register(sums[output][v]);
    keep_order();
  };
  if constexpr (kBlockRows == 1) {
    // Loads are what single weights run out of, so one brings all four places, and one all four weights.
    uint64_t all_places = 0;
    std::memcpy(&all_places, places, sizeof(all_places));
    Vec four = hn::LoadDup128(kTag, weights);
    keep_in_register(four);
    const auto row = [&](int r) {
      const float* x = panel + static_cast<uint16_t>(all_places >> (16 * r)) * kPlaceFloats;
      return [x](int v) HWY_ATTR { return load(x + v * kLanes); };
    };
    add(0, hn::Broadcast<0>(four), row(0));
    add(1, hn::Broadcast<1>(four), row(1));
    add(2, hn::Broadcast<2>(four), row(2));
    add(3, hn::Broadcast<3>(four), row(3));
  } else {
    HWY_UNROLL(2)
    for (int first = 0; first < kBundleOutputs; first += kBlockRows) {
      const float* row = panel + places[first / kBlockRows] * kPlaceFloats;
      Vec x[kVectors];
      for (int v = 0; v < kVectors; ++v) x[v] = load(row + v * kLanes);
      // Without fused multiply-adds a product needs a register too, so the inputs are loaded anew.
      const auto input = [&](int v) HWY_ATTR { return HWY_TARGET == HWY_SSE2 ? load(row + v * kLanes) : x[v]; };
      HWY_UNROLL(4)
      for (int o = first; o < first + kBlockRows; ++o) add(o, splat(weights[o]), input);
    }
  }
}

// Adds one slab's products to a window of sums. They start from `bias`, unless that is null.
template <int kBlockRows, int kVectors>
HWY_NOINLINE void multiply_window(const Bundles& packed, std::span<const Bundle> bundles, const float* bias,
                                  const float* panel, float* window) {
  constexpr int kRows = kBundleOutputs / kBlockRows;
  const uint16_t* const places = packed.places;
  const uint16_t* place = places + int64_t{bundles[0].first_step} * kRows;
  const float* weights = packed.weights + int64_t{bundles[0].first_step} * kBundleOutputs;
  HWY_UNROLL(1)
  for (const Bundle& bundle : bundles) {
    int64_t outputs[kBundleOutputs];
    Vec sums[kBundleOutputs][kVectors];
    for (int o = 0; o < kBundleOutputs; ++o) outputs[o] = bundle.rows[o / kBlockRows] + o % kBlockRows;
    if (bias != nullptr) {
      for (int o = 0; o < kBundleOutputs; ++o) {
        for (int v = 0; v < kVectors; ++v) sums[o][v] = splat(bias[outputs[o]]);
      }
    } else {
      for (int o = 0; o < kBundleOutputs; ++o) {
        for (int v = 0; v < kVectors; ++v) sums[o][v] = load(window + outputs[o] * kPitch + v * kLanes);
      }
    }
    HWY_UNROLL(1)
    for (const uint16_t* end = places + int64_t{(&bundle)[1].first_step} * kRows; place != end;
         place += kRows, weights += kBundleOutputs) {
      take_step<kBlockRows>(place, weights, panel, sums);
    }
    for (int o = 0; o < kBundleOutputs; ++o) {
      for (int v = 0; v < kVectors; ++v) store(sums[o][v], window + outputs[o] * kPitch + v * kLanes);
    }
  }
}

template <int kBlockRows, int kVectors = kTileVectors>
auto multiplier_for(int64_t pixels) {
  if constexpr (kVectors > 1) {
    if (pixels <= (kVectors - 1) * kLanes) return multiplier_for<kBlockRows, kVectors - 1>(pixels);
  }
  return multiply_window<kBlockRows, kVectors>;
}

// `residual` and `output` point at the window's first output of the tile's first pixel.
HWY_NOINLINE void write_window(const float* sums, Block block, Bounds bounds, const float* residual, float* output) {
  const auto [pixels, outputs, stride] = block;
  const Vec low = splat(bounds.low);
  const Vec high = splat(bounds.high);
  const auto write = [&](int64_t pixel, int64_t first, int64_t count, int64_t lanes) HWY_ATTR {
    Vec rows[kMostColumns];
    load_columns([&](int64_t i) HWY_ATTR { return sums + (first + i) * kPitch + pixel; }, rows);
    const int64_t offset = pixel * stride + first;
    if (residual != nullptr) {
      for (int64_t i = 0; i < kMostColumns; ++i) rows[i] += load(residual + offset + (i < count ? i * stride : 0));
    }
    HWY_UNROLL(8)
    for (int64_t i = 0; i < kMostColumns; ++i) {
      if (i < count) store_up_to(clamp(rows[i], low, high), output + offset + i * stride, lanes);
    }
  };
  HWY_UNROLL(1)
  for (int64_t pixel = 0; pixel < pixels; pixel += kMostColumns) {
    int64_t first = 0;
    HWY_UNROLL(1)
    for (; pixel + kMostColumns <= pixels && first + kLanes <= outputs; first += kLanes)
      write(pixel, first, kMostColumns, kLanes);
    HWY_UNROLL(1)
    for (; first < outputs; first += kLanes) write(pixel, first, pixels - pixel, outputs - first);
  }
}

// `table` has the tile's rows, to a whole number of vectors.
void run_tile(const Convolution& job, const BundleLayout& layout, const Bundles& packed, const Tile& tile,
              GatheredRows input) {
  const auto multiply = job.shape.block_rows == 4   ? multiplier_for<4>(tile.pixels)
                        : job.shape.block_rows == 2 ? multiplier_for<2>(tile.pixels)
                                                    : multiplier_for<1>(tile.pixels);
  const Epilogue clamp_only = {job.epilogue.activation};
  const int64_t stride = job.output_stride;
  for (int v = 0; v < kTileVectors; ++v) store(hn::Zero(kTag), tile.panel + v * kLanes);
  const float** segment = input.table;
  int64_t taken = 0;  // Of that segment.
  for (int64_t slab = 0; slab < layout.slabs; ++slab) {
    const int64_t depth = std::min(layout.slab_depth, job.shape.depth() - slab * layout.slab_depth);
    for (int64_t filled = 0; filled < depth;) {
      const int64_t length = std::min(depth - filled, input.length - taken);
      fill_panel(tile.pixels, segment, taken, length, tile.panel + (1 + filled) * kPitch);
      filled += length;
      taken += length;
      if (taken == input.length) taken = 0, segment += round_up(tile.pixels, kLanes);
    }
    for (int64_t first = tile.first_output; first < tile.end_output; first += kWindowOutputs) {
      const int64_t outputs = std::min(kWindowOutputs, tile.end_output - first);
      float* window = tile.sums + (layout.slabs > 1 ? first * kPitch : 0);
      multiply(packed,
               {packed.bundles + slab * layout.slab_bundles + first / kBundleOutputs,
                static_cast<size_t>(divide_up(outputs, kBundleOutputs))},
               slab == 0 ? packed.bias + first : nullptr, tile.panel, window);
      if (slab + 1 < layout.slabs) continue;
      const int64_t offset = tile.first_pixel * stride + first;
      write_window(window, {tile.pixels, outputs, stride}, clamp_only.bounds(),
                   job.epilogue.residual != nullptr ? job.epilogue.residual + offset : nullptr, job.output + offset);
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

bool supports(const Cpu& /*cpu*/, const Layer& layer) {
  return layer.is_pruned && !layer.is_transposed && layer.shape.groups == 1;
}

double cost(const Cpu& cpu, const Layer& layer) {
  constexpr double kLatency = 8;  // Each step waits for the one before it, however few pixels there are.
  if (layer.forces_sparse) return 0;
  const CpuCosts& costs = costs_of(cpu);
  const FilterShape& shape = layer.shape;
  const auto vectors = static_cast<double>(divide_up(layer.window.output_pixels(), cpu.lanes()));
  const double products =
      static_cast<double>(shape.blocks) * std::max(kLatency * static_cast<double>(shape.block_rows + 1) / 5,
                                                   vectors * costs.sparse_block[shape.block_rows / 2]);
  const double transposes = static_cast<double>(shape.depth()) * costs.sparse_input +
                            static_cast<double>(shape.outputs) * costs.sparse_output;
  return costs.sparse_margin * (products + vectors * transposes);
}

int64_t panel_floats(const BundleLayout& layout) { return (1 + layout.slab_depth + 7) * layout.tile_pixels; }

int64_t sums_floats(const BundleLayout& layout, const FilterShape& shape) {
  return round_up(layout.slabs > 1 ? shape.outputs : 1, kWindowOutputs) * layout.tile_pixels;
}

int64_t thread_scratch_bytes(const BundleLayout& layout, const Layer& layer) {
  return padded_bytes<float>(panel_floats(layout)) + padded_bytes<float>(sums_floats(layout, layer.shape)) +
         (layer.window.is_pointwise() ? 0 : Patches(layer.shape, layer.window, layout.tile_pixels).scratch_bytes());
}

int64_t scratch_bytes(const Machine& machine, const Layer& layer) {
  return machine.threads->count() * thread_scratch_bytes(BundleLayout(machine.cpu, layer.shape), layer);
}

void run(const LayerRun& layer_run) {
  constexpr int64_t kWidestTile = 64;         // Pixels.
  constexpr int64_t kTaskProducts = 1 << 18;  // Multiply-adds that make a task worth its start.
  const Convolution job = Convolution::of(layer_run);
  const Cpu& cpu = job.machine.cpu;
  const BundleLayout layout(cpu, job.shape);
  const Bundles packed(layout, job.shape, job.packed);
  const int64_t pixels = job.window.output_pixels();
  const int64_t vectors = divide_up(pixels, cpu.lanes());
  const int64_t tiles = divide_up(pixels, layout.tile_pixels);
  const int64_t threads = job.machine.threads->count();
  const int64_t slice =
      round_up(divide_up(job.shape.outputs, tiles < 4 * threads && tiles % threads != 0 ? threads : 1), kWindowOutputs);
  const int64_t runs =
      divide_up(tiles, divide_up(kTaskProducts, (job.shape.steps + 1) * kBundleOutputs * layout.tile_pixels));
  const int64_t thread_bytes = thread_scratch_bytes(layout, layer_run.layer);
  const bool is_pointwise = job.window.is_pointwise();
  // The first tiles take one vector more than the others.
  const auto start_of = [&, each = vectors / tiles, longer = vectors % tiles](int64_t tile) {
    return std::min(pixels, (tile * each + std::min(tile, longer)) * cpu.lanes());
  };
  job.machine.for_tasks(runs * divide_up(job.shape.outputs, slice), [&](int thread, int64_t task) {
    std::byte* scratch = job.scratch + thread * thread_bytes;
    Tile tile = {.first_output = task / runs * slice};
    tile.end_output = std::min(job.shape.outputs, tile.first_output + slice);
    tile.panel = take<float>(scratch, panel_floats(layout));
    tile.sums = take<float>(scratch, sums_floats(layout, job.shape));
    Patches patches(job.shape, job.window, layout.tile_pixels);
    if (!is_pointwise) patches.attach(scratch);
    const float* rows[kWidestTile];
    for (int64_t i = task % runs * tiles / runs, end = (task % runs + 1) * tiles / runs; i < end; ++i) {
      tile.first_pixel = start_of(i);
      tile.pixels = start_of(i + 1) - tile.first_pixel;
      const int64_t width = (tile.pixels + cpu.lanes() - 1) & -int64_t{cpu.lanes()};
      GatheredRows input = {rows, 1, job.shape.group_inputs};
      if (is_pointwise) {
        for (int64_t row = 0; row < width; ++row)
          rows[row] = job.input + (tile.first_pixel + std::min(row, tile.pixels - 1)) * input.length;
      } else {
        input = {patches.locate(job.input, tile.first_pixel, tile.pixels, width), patches.segments(), patches.length()};
      }
      PITH_SIMD(cpu, run_tile)(job, layout, packed, tile, input);
    }
  });
}

}  // namespace

const Method kPrunedMethod = {.name = "sparse",
                              .supports = supports,
                              .cost = cost,
                              .packed_bytes = bundles_bytes,
                              .pack = pack_bundles,
                              .scratch_bytes = scratch_bytes,
                              .run = run,
                              .suits_bands = true,
                              .is_sound = are_bundles_sound,
                              .writes_with_room = true};

}  // namespace pith::kernels
#endif
