// Integer convolution over a neighbour map. The features are first widened to words less their zero point, so an absent
// neighbour needs no correction. Then, as in voxel/convolution.cc, each block of outputs adds up tap after tap.
//
// Packed layout, in rows of the outputs rounded up to whole panels of two vectors: the scales, the biases, then
// [tap][panel][pair of channels][output].
#include "kernels/integer/methods.h"
#include "kernels/layer/costs.h"
#include "kernels/voxel/neighbours.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer/voxel_method.cc"
#include <hwy/foreach_target.h>

#include "kernels/integer/words-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

// A row takes a whole number of pairs. What completes the last meets a weight of zero.
void widen_features(const LayerRun& job, int64_t begin, int64_t end, int32_t* features) {
  const int64_t channels = job.layer.shape.group_inputs;
  const int64_t pairs = divide_up(channels, 2);
  const int32_t offset = job.from.offset();
  const Words zero = hn::Set(WordTag(), static_cast<int16_t>(job.from.zero_point + offset));
  const auto* input = static_cast<const uint8_t*>(job.input);
  for (int64_t row = begin; row < end; ++row) {
    HWY_UNROLL(1)
    for (int64_t pair = 0; pair < pairs; pair += kLanes) {
      const Words words = load_unsigned_words(input + row * channels + 2 * pair, offset) - zero;
      // It may spoil the next rows, as long as they are this thread's.
      store_up_to(hn::BitCast(kTag, words), reinterpret_cast<float*>(features + row * pairs + pair),
                  (end - row) * pairs - pair);
    }
  }
}

// One tap of one block.
struct VoxelTap {
  const int32_t* features;
  int64_t pairs;
  const int32_t* weights;
  int32_t* sums;
  int64_t width;  // Of a row of sums.
};

// Rows past the end repeat the last neighbour, and so store the same sums again.
template <int kRows, bool kHasVnni>
HWY_INLINE void multiply_neighbours(const VoxelTap& tap, std::span<const NeighbourMap::Pair> neighbours) {
  const int32_t* inputs[kRows];
  int32_t* targets[kRows];
  for (size_t r = 0; r < kRows; ++r) {
    const NeighbourMap::Pair neighbour = neighbours[std::min(r, neighbours.size() - 1)];
    inputs[r] = tap.features + neighbour.input() * tap.pairs;
    targets[r] = tap.sums + neighbour.position() * tap.width;
  }
  const int32_t* weights = tap.weights;
  HWY_UNROLL(1)
  for (int64_t column = 0; column < tap.width; column += kWordLanes) {
    Integers sums[kRows][2];
    for (int r = 0; r < kRows; ++r) {
      for (int v = 0; v < 2; ++v) sums[r][v] = load_integers(targets[r] + column + v * kLanes);
    }
    HWY_UNROLL(1)
    for (int64_t pair = 0; pair < tap.pairs; ++pair, weights += kWordLanes) {
      const Integers step[] = {load_integers(weights), load_integers(weights + kLanes)};
      HWY_UNROLL(6)
      for (int r = 0; r < kRows; ++r) {
        const Integers x = splat_lane(inputs[r] + pair);
        for (int v = 0; v < 2; ++v) add_pair_products<kHasVnni>(x, step[v], sums[r][v]);
        keep_order();
      }
    }
    for (int r = 0; r < kRows; ++r) {
      for (int v = 0; v < 2; ++v) store_integers(sums[r][v], targets[r] + column + v * kLanes);
    }
  }
}

template <bool kHasVnni>
HWY_NOINLINE void multiply_tap(const VoxelTap& shared, std::span<const NeighbourMap::Pair> neighbours) {
  constexpr size_t kRows = 6;
  const VoxelTap tap = shared;
  for (; neighbours.size() > kRows / 2; neighbours = neighbours.subspan(std::min(kRows, neighbours.size()))) {
    HWY_UNROLL(1)
    for (size_t next = kRows; next < std::min(2 * kRows, neighbours.size()); ++next) {
      HWY_UNROLL(1)
      for (int64_t pair = 0; pair < tap.pairs; pair += 16)
        hwy::Prefetch(tap.features + neighbours[next].input() * tap.pairs + pair);
    }
    multiply_neighbours<kRows, kHasVnni>(tap, neighbours);
  }
  if (!neighbours.empty()) multiply_neighbours<kRows / 2, kHasVnni>(tap, neighbours);
}

// Turns rows of sums into results, in place and without gaps between the rows.
void finish_rows(const LayerRun& job, int64_t rows, int64_t width, std::byte* room) {
  const Layer& layer = job.layer;
  const Finish finish(layer);
  const auto* factors = reinterpret_cast<const float*>(job.packed);
  auto* numbers = reinterpret_cast<float*>(room);
  for (int64_t column = 0; column < width; column += kLanes) {
    const Vec scale = load(factors + column) * splat(job.from.scale) * splat(finish.before);
    const Vec bias = load(factors + width + column) * splat(finish.before);
    HWY_UNROLL(1)
    for (int64_t at = column; at < rows * width; at += width)
      store(hn::MulAdd(hn::ConvertTo(kTag, hn::BitCast(kIntegers, load(numbers + at))), scale, bias), numbers + at);
  }
  if (!finish.is_direct) activate(job.machine.cpu, layer.activation, {1, rows * width, 0}, numbers, nullptr, numbers);
  if (!layer.output.is_quantized()) return;
  auto* bytes = reinterpret_cast<uint8_t*>(room);
  const Vec factor = splat(finish.is_direct ? 1 : finish.after);
  HWY_UNROLL(1)
  for (int64_t at = 0; at < rows * width; at += 4 * kLanes) {
    const auto steps = [&](int64_t i) HWY_ATTR { return load(numbers + at + i * kLanes) * factor; };
    hn::StoreU(finish.narrow.in_order(steps(0), steps(1), steps(2), steps(3)), ByteTag(), bytes + at);
  }
  apply_table(job.machine.cpu, layer.output, layer.table, {1, rows * width, 0}, bytes);
}

void convolve_block(const LayerRun& job, const int32_t* features, int64_t block, std::byte* room) {
  const FilterShape& shape = job.layer.shape;
  const int64_t width = round_up(shape.outputs, kWordLanes);
  const int64_t pairs = divide_up(shape.group_inputs, 2);
  const std::span<const uint32_t> rows = job.map->rows(block);
  auto* sums = reinterpret_cast<int32_t*>(room);
  std::fill_n(sums, round_up(std::ssize(rows), 2) * width, 0);
  // NOLINTNEXTLINE(misc-redundant-expression): they differ where there may be VNNI.
  const auto multiply = job.machine.cpu.has_dot_product ? multiply_tap<kMayHaveVnni> : multiply_tap<false>;
  for (int64_t tap = 0; tap < job.map->taps; ++tap) {
    multiply({features, pairs, reinterpret_cast<const int32_t*>(job.packed) + (2 + tap * pairs) * width, sums, width},
             job.map->pairs(block, tap));
  }
  finish_rows(job, std::ssize(rows), width, room);
  const int64_t size = element_size(job.layer.output.type);
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    std::memcpy(static_cast<std::byte*>(job.output) + rows[i] * shape.outputs * size, room + i * width * size,
                static_cast<size_t>(shape.outputs * size));
  }
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {
namespace {

int64_t padded_outputs(const Cpu& cpu, const FilterShape& shape) { return round_up(shape.outputs, 2 * cpu.lanes()); }

int64_t packed_bytes(const Cpu& cpu, const Layer& layer) {
  return 4 * (2 + layer.shape.taps() * divide_up(layer.shape.group_inputs, 2)) * padded_outputs(cpu, layer.shape);
}

void pack(const Cpu& cpu, const Layer& layer, const Weights& weights, std::byte* /*workspace*/, std::byte* packed) {
  const FilterShape& shape = layer.shape;
  const int64_t panel = 2 * cpu.lanes();
  const int64_t width = padded_outputs(cpu, shape);
  const int64_t channels = shape.group_inputs;
  const int64_t pairs = divide_up(channels, 2);
  std::fill_n(packed, packed_bytes(cpu, layer), std::byte{});
  for (int64_t output = 0; output < shape.outputs; ++output) {
    reinterpret_cast<float*>(packed)[output] = weights.narrow.scales[output];
    reinterpret_cast<float*>(packed)[width + output] = weights.bias != nullptr ? weights.bias[output] : 0;
    const WeightRow row(weights.narrow, output);
    for (int64_t tap = 0; tap < shape.taps(); ++tap) {
      int32_t* column = reinterpret_cast<int32_t*>(packed) + (2 + tap * pairs) * width +
                        output / panel * panel * pairs + output % panel;
      for (int64_t c = 0, at = tap * channels; c < channels; c += 2, column += panel)
        *column = word_pair(row[at + c], c + 1 < channels ? row[at + c + 1] : 0);
    }
  }
}

int64_t feature_pairs(const Layer& layer) {
  return layer.window.axes[2].input * divide_up(layer.shape.group_inputs, 2);
}

int64_t thread_bytes(const Cpu& cpu, const FilterShape& shape) {
  return padded_bytes<int32_t>(NeighbourMap::kBlock * padded_outputs(cpu, shape));
}

int64_t scratch_bytes(const Machine& machine, const Layer& layer) {
  return padded_bytes<int32_t>(feature_pairs(layer)) +
         machine.threads->count() * thread_bytes(machine.cpu, layer.shape);
}

void run(const LayerRun& job) {
  const Cpu& cpu = job.machine.cpu;
  std::byte* scratch = job.scratch;
  auto* features = take<int32_t>(scratch, feature_pairs(job.layer));
  job.machine.threads->for_ranges(job.map->inputs, job.layer.shape.group_inputs, [&](int, int64_t begin, int64_t end) {
    PITH_SIMD(cpu, widen_features)(job, begin, end, features);
  });
  job.machine.for_tasks(job.map->blocks(), [&](int thread, int64_t block) {
    PITH_SIMD(cpu, convolve_block)(job, features, block, scratch + thread * thread_bytes(cpu, job.layer.shape));
  });
}

}  // namespace

const Method kIntegerVoxelMethod = {.name = "int8 voxels",
                                    .supports = [](const Cpu&, const Layer&) { return true; },
                                    .cost = direct_cost,
                                    .packed_bytes = packed_bytes,
                                    .pack = pack,
                                    .scratch_bytes = scratch_bytes,
                                    .run = run,
                                    .reads_narrow = true,
                                    .family = "int8"};

}  // namespace pith::kernels
#endif
