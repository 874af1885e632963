// Exact integer 3x3 convolution by Winograd's F(2,3) and F(4,3) (Lavin and Gray, "Fast Algorithms for Convolutional
// Neural Networks"): 16 or 36 products for a tile of 4 or 16 outputs, in place of 36 or 144.
//
// The weights' transform is scaled to whole numbers, so that everything is an integer. Transformed inputs and weights
// fit 16 bits. Their sums may wrap around in 32, which does no harm, as the rest is linear too: what comes out is the
// true sum times 4 or times 576, modulo 2^32. The 9 in 576 has an inverse modulo 2^32, so the true sum is found
// whenever 4 or 64 times it fits. supports() proves that from the weights.
//
//   for each block of tiles:  transform the inputs into [position][tile][channel]
//     for each panel:         multiply at each position, then transform back and requantize
//
// A panel is two vectors of outputs. It is packed as its scales, its biases, then [position][pair of channels][output].
// Arm multiplies single words, so there the pairs are not interleaved: it is [position][channel][output].
#include <hwy/base.h>

#include "kernels/integer/methods.h"
#include "kernels/layer/costs.h"

#ifndef PITH_KERNELS_INTEGER_WINOGRAD_ONCE
#define PITH_KERNELS_INTEGER_WINOGRAD_ONCE
namespace pith::kernels {
namespace {

constexpr int64_t kTallRows = 6;  // Tiles that are multiplied at once.
constexpr int64_t kShortRows = 4;

struct Tiling {
  HWY_NOINLINE Tiling(const Cpu& cpu, const Layer& layer, int64_t tile_size)
      : size(tile_size),
        positions((size + 2) * (size + 2)),
        width(2 * cpu.lanes()),
        pairs(round_up(divide_up(layer.shape.group_inputs, 2), PITH_X86 ? 1 : 4)),  // Arm takes a vector at a time.
        panels(divide_up(layer.shape.outputs, width)),
        panel_lanes((2 + positions * pairs) * width),
        down(divide_up(layer.window.axes[1].output, size)),
        across(divide_up(layer.window.axes[2].output, size)),
        tiles(layer.window.batch * layer.window.axes[0].output * down * across),
        row_lanes(round_up(pairs, cpu.lanes())),
        streams(weight_bytes() > cpu.l2_bytes / 2) {
    // A block stays in the second-level cache, unless that would mean reading large weights too often.
    const int64_t fitting = cpu.l2_bytes / (streams ? 2 : 8) / (4 * positions * row_lanes);
    blocks = divide_up(tiles, std::clamp<int64_t>(fitting, streams ? 30 : 12, streams ? 54 : 12));
    block_tiles = round_up(divide_up(tiles, std::max<int64_t>(blocks, 1)), 2);
    // Rows for what the last product reads beyond the tiles, and a cache line so that positions fall in different sets.
    position_lanes = (block_tiles + 2) * row_lanes + 16;
  }

  [[nodiscard]] int64_t weight_bytes() const { return 4 * panels * panel_lanes; }
  [[nodiscard]] int64_t product_lanes() const { return (block_tiles + 2) * positions * width; }
  [[nodiscard]] int64_t thread_bytes() const {
    return padded_bytes<int32_t>(positions * position_lanes) + padded_bytes<int32_t>(product_lanes()) +
           padded_bytes<uint8_t>(2 * row_lanes);
  }

  int64_t size;
  int64_t positions;
  int64_t width;
  int64_t pairs;
  int64_t panels;
  int64_t panel_lanes;
  int64_t down;
  int64_t across;
  int64_t tiles;
  int64_t row_lanes;  // Of one tile's transformed inputs at one position.
  bool streams;
  int64_t blocks = 0;
  int64_t block_tiles = 0;
  int64_t position_lanes = 0;
};

struct TileBlock {
  int64_t first_tile;
  int64_t tiles;
  int64_t first_panel;
  int64_t end_panel;
};

// A tile's first output.
struct Corner {
  Corner(const Tiling& plan, int64_t tile)
      : plane(tile / (plan.down * plan.across)),
        y(tile / plan.across % plan.down * plan.size),
        x(tile % plan.across * plan.size) {}

  void advance(const Tiling& plan) {
    x += plan.size;
    if (x < plan.across * plan.size) return;
    x = 0;
    y += plan.size;
    if (y < plan.down * plan.size) return;
    y = 0;
    ++plane;
  }

  int64_t plane;
  int64_t y;
  int64_t x;
};

}  // namespace
}  // namespace pith::kernels
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer/winograd_method.cc"
#include <hwy/foreach_target.h>

#include "kernels/integer/words-inl.h"

#if HWY_TARGET != HWY_SSE2
HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

HWY_INLINE void forward(Words (&d)[4]) {
  const Words middle = d[1];
  d[0] -= d[2];
  d[1] += d[2];
  d[2] -= middle;
  d[3] -= middle;
}

HWY_INLINE void forward(Words (&d)[6]) {
  const Words even = d[4] - d[2];
  const Words odd = hn::ShiftLeft<1>(d[3] - d[1]);
  const Words far_even = d[4] - hn::ShiftLeft<2>(d[2]);
  const Words far_odd = d[3] - hn::ShiftLeft<2>(d[1]);
  d[0] = hn::ShiftLeft<2>(d[0] - d[2]) + even;
  d[5] = d[5] - d[3] - (odd + odd);
  d[1] = far_even + far_odd;
  d[2] = far_even - far_odd;
  d[3] = even + odd;
  d[4] = even - odd;
}

// These leave their results in the first 2 or 4 places.
HWY_INLINE void backward(Integers (&m)[4]) {
  m[0] += m[1] + m[2];
  m[1] += m[3] - m[2];
}

HWY_INLINE void backward(Integers (&m)[6]) {
  const Integers sum = m[1] + m[2];
  const Integers difference = m[1] - m[2];
  const Integers far_sum = m[3] + m[4];
  const Integers far_difference = hn::ShiftLeft<1>(m[3] - m[4]);
  m[0] += sum + far_sum;
  m[1] = difference + far_difference;
  m[2] = sum + hn::ShiftLeft<2>(far_sum);
  m[3] = difference + hn::ShiftLeft<2>(far_difference + m[5]);  // The last weights lack a factor of 4, so as to fit.
}

// One place of the weights' transform, from three words that are `stride` apart.
HWY_INLINE Words transformed(int64_t size, int64_t place, const int16_t* taps, int64_t stride) {
  static constexpr int16_t kFactors[][3] = {{2, 0, 0},    {1, 1, 1},   {1, -1, 1}, {0, 0, 2},  {6, 0, 0},
                                            {-4, -4, -4}, {-4, 4, -4}, {1, 2, 4},  {1, -2, 4}, {0, 0, 6}};
  Words sum = hn::Zero(WordTag());
  for (int i = 0; i < 3; ++i)
    sum += hn::Load(WordTag(), taps + i * stride) * hn::Set(WordTag(), kFactors[size == 4 ? 4 + place : place][i]);
  return sum;
}

// A vector of outputs from `first`, as far as they exist.
void pack_vector(const Tiling& plan, const FilterShape& shape, const NarrowMatrix& matrix, int64_t first,
                 int32_t* target) {
  const int64_t count = std::min(kLanes, shape.outputs - first);
  const int64_t channels = shape.group_inputs;
  const int64_t side = plan.size + 2;
  WeightRow rows[kLanes];
  for (int64_t i = 0; i < count; ++i) rows[i] = WeightRow(matrix, first + i);
  alignas(kAlignment) int16_t taps[9 * kWordLanes] = {};
  alignas(kAlignment) int16_t halfway[3 * kWordLanes];
  for (int64_t channel = 0; channel < 2 * plan.pairs; channel += 2, target += kWordLanes) {
    for (int64_t i = 0; i < count; ++i) {
      HWY_UNROLL(1)
      for (int64_t at = 2 * i, k = channel; at < 9 * kWordLanes; at += kWordLanes, k += channels) {
        taps[at] = static_cast<int16_t>(PITH_X86 || channel < channels ? rows[i][k] : 0);
        taps[at + 1] = static_cast<int16_t>(channel + 1 < channels ? rows[i][k + 1] : 0);
      }
    }
    for (int64_t y = 0; y < side; ++y) {
      for (int64_t at = 0; at < 3 * kWordLanes; at += kWordLanes)
        hn::Store(transformed(plan.size, y, taps + at, 3 * kWordLanes), WordTag(), halfway + at);
      HWY_UNROLL(1)
      for (int64_t x = 0; x < side; ++x)
        store_integers(hn::BitCast(kIntegers, transformed(plan.size, x, halfway, kWordLanes)),
                       target + (y * side + x) * plan.pairs * kWordLanes);
    }
  }
}

void pack_panel(const Tiling& plan, const FilterShape& shape, const Weights& weights, int64_t first,
                std::byte* packed) {
  HWY_UNROLL(1)
  for (int64_t i = 0; i < kWordLanes; ++i) {
    const bool exists = first + i < shape.outputs;
    reinterpret_cast<float*>(packed)[i] = exists ? weights.narrow.scales[first + i] : 0;
    reinterpret_cast<float*>(packed)[kWordLanes + i] = exists && weights.bias != nullptr ? weights.bias[first + i] : 0;
    if (i % kLanes == 0)
      pack_vector(plan, shape, weights.narrow, first + i, reinterpret_cast<int32_t*>(packed) + 2 * kWordLanes + i);
  }
#if !PITH_X86
  auto* words = reinterpret_cast<int16_t*>(packed) + 4 * kWordLanes;
  for (int64_t i = 0; i < plan.positions * plan.pairs; ++i, words += 2 * kWordLanes) {
    const int16x8x2_t channels = vld2q_s16(words);
    vst1q_s16(words, channels.val[0]);
    vst1q_s16(words + kWordLanes, channels.val[1]);
  }
#endif
}

// `padding` is a pixel of zero points.
template <int kSize>
HWY_NOINLINE void transform_input(const LayerRun& job, const Tiling& plan, const Corner& corner, const uint8_t* padding,
                                  int32_t* target) {
  constexpr int kSide = kSize + 2;
  const Window& window = job.layer.window;
  const auto& [deep, down, across] = window.axes;
  const int64_t channels = job.layer.shape.group_inputs;
  const Window::Line line = {corner.plane / deep.output, corner.plane % deep.output, corner.y};
  const uint8_t* pixels[kSide][kSide];
  HWY_UNROLL(1)
  for (int y = 0; y < kSide; ++y) {
    const bool is_inside = down.contains(down.position(line.y, y)) && deep.contains(deep.position(line.z));
    const int64_t row = window.input_row(line, 0, y);
    for (int64_t x = 0, at = across.position(corner.x); x < kSide; ++x, ++at) {
      pixels[y][x] =
          is_inside && across.contains(at) ? static_cast<const uint8_t*>(job.input) + (row + at) * channels : padding;
    }
  }
  // The transform of a constant is zero except at (1, 1), so the zero point is taken off there alone.
  const int32_t offset = job.from.offset();
  const Words zero = hn::Set(WordTag(), static_cast<int16_t>((job.from.zero_point + offset) * (kSize == 4 ? 36 : 4)));
  const int64_t pitch = plan.position_lanes;
  HWY_UNROLL(1)
  for (int64_t channel = 0; channel < channels; channel += kWordLanes, target += kLanes) {
    Words columns[kSide][kSide];
    HWY_UNROLL(1)
    for (int y = 0; y < kSide; ++y) {
      Words d[kSide];
      for (int x = 0; x < kSide; ++x) d[x] = load_unsigned_words(pixels[y][x] + channel, offset);
      forward(d);
      for (int x = 0; x < kSide; ++x) columns[x][y] = d[x];
    }
    HWY_UNROLL(1)
    for (int x = 0; x < kSide; ++x) {
      Words d[kSide];
      for (int y = 0; y < kSide; ++y) d[y] = columns[x][y];
      forward(d);
      if (x == 1) d[1] -= zero;
      for (int y = 0; y < kSide; ++y) store_integers(hn::BitCast(kIntegers, d[y]), target + (y * kSide + x) * pitch);
    }
  }
}

// Some tiles at one position.
struct WordProduct {
  const int32_t* rows;
  int64_t row_lanes;
  int64_t pairs;
  const int32_t* weights;
  int32_t* products;
  int64_t tile_lanes;  // Between the products of two tiles.
  uintptr_t ahead;
  uintptr_t ahead_step;
};

#if PITH_X86

template <int kRows, bool kHasVnni>
HWY_INLINE void sum_rows(WordProduct& job, Integers (&sums)[kRows][2]) {
  const int32_t* weights = job.weights;
  HWY_UNROLL(1)
  for (const int32_t *x = job.rows, *end = x + job.pairs; x != end; ++x, weights += kWordLanes) {
    const Integers step[] = {load_integers(weights), load_integers(weights + kLanes)};
    fetch_to_second_level(job.ahead += job.ahead_step);
    HWY_UNROLL(6)
    for (int r = 0; r < kRows; ++r) {
      const Integers pair = hn::Set(kIntegers, x[r * job.row_lanes]);
      for (int v = 0; v < 2; ++v) add_pair_products<kHasVnni>(pair, step[v], sums[r][v]);
      keep_order();
    }
  }
}

#else

// ARMv7 can take a lane only from its first four vector registers, so there a step is half a vector of each row.
constexpr int kStepChannels = PITH_ARM64 ? 8 : 4;
using StepTag = hn::FixedTag<int16_t, kStepChannels>;

template <int kChannel, int kRows>
HWY_INLINE void add_channels(const hn::Vec<StepTag> (&x)[kRows], const int16_t* weights, Integers (&sums)[kRows][2]) {
  const int16x8_t step = vld1q_s16(weights + kChannel * kWordLanes);
  HWY_UNROLL(6)
  for (int r = 0; r < kRows; ++r) {
#if PITH_ARM64
    sums[r][0].raw = vmlal_laneq_s16(sums[r][0].raw, vget_low_s16(step), x[r].raw, kChannel);
    sums[r][1].raw = vmlal_high_laneq_s16(sums[r][1].raw, step, x[r].raw, kChannel);
#else
    sums[r][0].raw = vmlal_lane_s16(sums[r][0].raw, vget_low_s16(step), x[r].raw, kChannel);
    sums[r][1].raw = vmlal_lane_s16(sums[r][1].raw, vget_high_s16(step), x[r].raw, kChannel);
#endif
  }
  if constexpr (PITH_ARMV7) keep_order();
  if constexpr (kChannel + 1 < kStepChannels) add_channels<kChannel + 1>(x, weights, sums);
}

template <int kRows, bool kHasVnni>
HWY_INLINE void sum_rows(WordProduct& job, Integers (&sums)[kRows][2]) {
  const auto* weights = reinterpret_cast<const int16_t*>(job.weights);
  const auto pitch = static_cast<ptrdiff_t>(2 * job.row_lanes);
  const auto* first = reinterpret_cast<const int16_t*>(job.rows);
  HWY_UNROLL(1)
  for (const int16_t* end = first + 2 * job.pairs; first != end; first += kStepChannels) {
    hn::Vec<StepTag> x[kRows];
    for (int r = 0; r < kRows; ++r) x[r] = hn::LoadU(StepTag(), first + r * pitch);
    fetch_to_second_level(job.ahead += job.ahead_step * kStepChannels / 2);
    add_channels<0>(x, weights, sums);
    weights += kStepChannels * kWordLanes;
  }
}

#endif

template <int kRows, bool kHasVnni>
HWY_INLINE void multiply_rows(WordProduct& job) {
  Integers sums[kRows][2];
  for (auto& row : sums) row[0] = row[1] = hn::Zero(kIntegers);
  sum_rows<kRows, kHasVnni>(job, sums);
  for (int r = 0; r < kRows; ++r, job.products += job.tile_lanes) {
    for (int v = 0; v < 2; ++v) store_integers(sums[r][v], job.products + v * kLanes);
  }
  job.rows += kRows * job.row_lanes;
}

// Gives [tile][position][panel's outputs].
template <bool kHasVnni>
HWY_NOINLINE void multiply_panel(const Tiling& shared, int64_t tiles, const int32_t* inputs, const int32_t* weights,
                                 int32_t* products) {
  const Tiling plan = shared;
  const int64_t passes = divide_up(tiles, kTallRows);
  const int64_t tall = passes - std::min(passes, (passes * kTallRows - tiles) / (kTallRows - kShortRows));
  const int64_t position_bytes = 4 * plan.pairs * kWordLanes;
  const int64_t ahead_step = plan.streams ? divide_up(4 * kWordLanes, passes) : 0;
  for (int64_t position = 0; position < plan.positions; ++position, weights += plan.pairs * kWordLanes) {
    WordProduct job = {inputs + position * plan.position_lanes,
                       plan.row_lanes,
                       plan.pairs,
                       weights,
                       products + position * kWordLanes,
                       plan.positions * kWordLanes,
                       reinterpret_cast<uintptr_t>(weights) + static_cast<uintptr_t>(position_bytes),
                       static_cast<uintptr_t>(ahead_step)};
    for (int64_t pass = 0; pass < passes; ++pass)
      pass < tall ? multiply_rows<kTallRows, kHasVnni>(job) : multiply_rows<kShortRows, kHasVnni>(job);
  }
}

// Gives sum * scale + bias as [y][x][panel's outputs]. `factors` are the scales and the biases.
template <int kSize>
HWY_INLINE void transform_output(const int32_t* products, const float* factors, float* numbers) {
  constexpr int kSide = kSize + 2;
  constexpr int32_t kNinth = 954437177;  // Modulo 2^32.
  HWY_UNROLL(1)
  for (int64_t lane = 0; lane < kWordLanes; lane += kLanes) {
    Integers rows[kSize][kSide];
    HWY_UNROLL(1)
    for (int x = 0; x < kSide; ++x) {
      Integers m[kSide];
      for (int y = 0; y < kSide; ++y) m[y] = load_integers(products + (y * kSide + x) * kWordLanes + lane);
      backward(m);
      for (int y = 0; y < kSize; ++y) rows[y][x] = m[y];
    }
    const Vec scale = load(factors + lane);
    const Vec bias = load(factors + kWordLanes + lane);
    HWY_UNROLL(1)
    for (int y = 0; y < kSize; ++y) {
      Integers m[kSide];
      for (int x = 0; x < kSide; ++x) m[x] = rows[y][x];
      backward(m);
      for (int x = 0; x < kSize; ++x) {
        const Integers sum = kSize == 4 ? m[x] * hn::Set(kIntegers, kNinth) : m[x];
        store(hn::MulAdd(hn::ConvertTo(kTag, sum), scale, bias), numbers + (y * kSize + x) * kWordLanes + lane);
      }
    }
  }
}

// A tile's place in the output, in elements.
struct TilePlace {
  int64_t offset;
  int64_t rows;
  int64_t columns;
  int64_t outputs;
};

void write_tile(const LayerRun& job, const Finish& finish, int64_t size, const TilePlace& shared, float* numbers) {
  constexpr hn::Half<ByteTag> kHalf;
  const Layer& layer = job.layer;
  const TilePlace place = shared;  // Copies, which the stores cannot alias.
  const Narrower narrow = finish.narrow;
  const int64_t stride = layer.shape.outputs;
  const int64_t line = layer.window.axes[2].output * stride;
  const bool quantizes = layer.output.is_quantized();
  if (!finish.is_direct) {
    activate(job.machine.cpu, layer.activation, {1, size * size * kWordLanes, 0}, numbers, nullptr, numbers);
    HWY_UNROLL(1)
    for (int64_t i = 0; quantizes && i < size * size * kWordLanes; i += kLanes)
      store(load(numbers + i) * splat(finish.after), numbers + i);
  }
  void* output = job.output;
  for (int64_t y = 0; y < place.rows; ++y) {
    const float* from = numbers + y * size * kWordLanes;
    int64_t at = place.offset + y * line;
    HWY_UNROLL(1)
    for (int64_t x = 0; quantizes && x < place.columns; x += 2, from += 4 * kLanes, at += 2 * stride) {
      const Bytes two =
          narrow.in_order(load(from), load(from + kLanes), load(from + 2 * kLanes), load(from + 3 * kLanes));
      store_half(hn::LowerHalf(kHalf, two), static_cast<uint8_t*>(output) + at, place.outputs);
      if (x + 1 < place.columns)
        store_half(hn::UpperHalf(kHalf, two), static_cast<uint8_t*>(output) + at + stride, place.outputs);
    }
    for (int64_t x = 0; !quantizes && x < place.columns; ++x, from += kWordLanes, at += stride) {
      HWY_UNROLL(1)
      for (int64_t i = 0; i < place.outputs; i += kLanes)
        store_up_to(load(from + i), static_cast<float*>(output) + at + i, place.outputs - i);
    }
  }
}

TilePlace place_of(const Layer& layer, int64_t size, const Corner& corner, int64_t first_output, int64_t outputs) {
  const auto& [deep, down, across] = layer.window.axes;
  return {((corner.plane * down.output + corner.y) * across.output + corner.x) * layer.shape.outputs + first_output,
          std::min(size, down.output - corner.y), std::min(size, across.output - corner.x),
          std::min(outputs, layer.shape.outputs - first_output)};
}

// Neighbouring tiles of a line go through the table together.
HWY_NOINLINE void look_up_block(const LayerRun& job, const Tiling& plan, const TileBlock& block) {
  const Layer& layer = job.layer;
  const int64_t width = layer.window.axes[2].output;
  for (int64_t done = 0, run = 0; done < block.tiles; done += run) {
    const Corner corner(plan, block.first_tile + done);
    run = std::min(block.tiles - done, plan.across - corner.x / plan.size);
    const TilePlace place = place_of(layer, plan.size, corner, block.first_panel * kWordLanes,
                                     (block.end_panel - block.first_panel) * kWordLanes);
    for (int64_t y = 0; y < place.rows; ++y) {
      apply_table(job.machine.cpu, layer.output, layer.table,
                  {std::min(run * plan.size, width - corner.x), place.outputs, layer.shape.outputs},
                  static_cast<uint8_t*>(job.output) + place.offset + y * width * layer.shape.outputs);
    }
  }
}

template <int kSize>
void run_block(const LayerRun& job, const Tiling& plan, const TileBlock& block, std::byte* scratch) {
  constexpr float kSurplus = kSize == 4 ? 64 : 4;  // What the sums come out multiplied by.
  auto* inputs = take<int32_t>(scratch, plan.positions * plan.position_lanes);
  auto* products = take<int32_t>(scratch, plan.product_lanes());
  auto* padding = reinterpret_cast<uint8_t*>(scratch);
  std::fill_n(padding, 2 * plan.row_lanes, static_cast<uint8_t>(job.from.zero_point));
  const Corner first(plan, block.first_tile);
  Corner corner = first;
  for (int64_t tile = 0; tile < block.tiles; ++tile, corner.advance(plan))
    transform_input<kSize>(job, plan, corner, padding, inputs + tile * plan.row_lanes);

  const auto multiply = job.machine.cpu.has_dot_product ? multiply_panel<kMayHaveVnni> : multiply_panel<false>;
  const Finish finish(job.layer);
  alignas(kAlignment) float factors[2 * kWordLanes];
  alignas(kAlignment) float numbers[kSize * kSize * kWordLanes];
  for (int64_t panel = block.first_panel; panel < block.end_panel; ++panel) {
    const std::byte* packed = job.packed + 4 * panel * plan.panel_lanes;
    multiply(plan, block.tiles, inputs, reinterpret_cast<const int32_t*>(packed) + 2 * kWordLanes, products);
    for (int64_t i = 0; i < kWordLanes; i += kLanes) {
      const float* own = reinterpret_cast<const float*>(packed) + i;
      store(load(own) * splat(job.from.scale) * splat(finish.before) * splat(1 / kSurplus), factors + i);
      store(load(own + kWordLanes) * splat(finish.before), factors + kWordLanes + i);
    }
    corner = first;
    for (int64_t tile = 0; tile < block.tiles; ++tile, corner.advance(plan)) {
      transform_output<kSize>(products + tile * plan.positions * kWordLanes, factors, numbers);
      write_tile(job, finish, kSize, place_of(job.layer, kSize, corner, panel * kWordLanes, kWordLanes), numbers);
    }
  }
  if (job.layer.table != nullptr) look_up_block(job, plan, block);
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#if HWY_ONCE
namespace pith::kernels {
namespace {

template <int kSize>
struct IntegerWinograd {
  static bool supports(const Cpu& cpu, const Layer& layer) {
    // A sum is at most 255 times the heaviest output's weights. Transformed weights are at most 9 or 144 times as
    // large.
    constexpr int64_t kHeaviest = INT32_MAX / 255 / (kSize == 4 ? 64 : 4);
    constexpr int64_t kLargest = INT16_MAX / (kSize == 4 ? 144 : 9);
    const auto is_plain = [](const WindowAxis& axis) {
      return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
    };
    const auto& [deep, down, across] = layer.window.axes;
    return has_word_kernels(cpu) && layer.allows_winograd && !layer.is_transposed && layer.shape.groups == 1 &&
           deep.kernel == 1 && is_plain(down) && is_plain(across) && layer.output.type != Element::kInt32 &&
           layer.facts.is_known != 0 && layer.facts.heaviest_output <= kHeaviest && layer.facts.largest <= kLargest;
  }

  static double cost(const Cpu& cpu, const Layer& layer) {
    // Instructions for a tile of two vectors of channels, on the way in and on the way out.
    constexpr double kInput = kSize == 4 ? 400 : 130;
    constexpr double kOutput = kSize == 4 ? 800 : 260;
    // For each byte of weights that outgrow the cache: the wait for memory, which the products may hide, and a price
    // on the room that they take.
    constexpr double kStreaming = 0.5;
    constexpr double kRoom = PITH_ARMV7 ? 1 : 0.1;  // Many ARMv7 boards have only 64 MB.
    constexpr double kUnmeasured = 1.2;             // With VNNI, the figures only count instructions.
    const CpuCosts& costs = costs_of(cpu);
    const Tiling plan(cpu, layer, kSize);
    const auto rows = static_cast<double>(std::max(round_up(plan.tiles, 2), kShortRows));
    const auto panels = static_cast<double>(plan.panels);
    const double products = panels * static_cast<double>(2 * plan.positions * (plan.pairs + 1)) * costs.word_pairs;
    const double transforms = (static_cast<double>(plan.row_lanes) / cpu.lanes() * kInput + panels * kOutput);
    const double bytes = plan.streams ? static_cast<double>(plan.weight_bytes()) : 0;
    return (std::max(rows * (products + transforms * costs.integer_step), kStreaming * bytes) + kRoom * bytes) *
           (cpu.has_dot_product ? kUnmeasured : 1);
  }

  static int64_t packed_bytes(const Cpu& cpu, const Layer& layer) { return Tiling(cpu, layer, kSize).weight_bytes(); }

  static void pack(const Cpu& cpu, const Layer& layer, const Weights& weights, std::byte* /*workspace*/,
                   std::byte* packed) {
    const Tiling plan(cpu, layer, kSize);
    for (int64_t panel = 0; panel < plan.panels; ++panel)
      PITH_WORD_SIMD(cpu, pack_panel)(plan, layer.shape, weights, panel * plan.width,
                                      packed + 4 * panel * plan.panel_lanes);
  }

  static int64_t scratch_bytes(const Machine& machine, const Layer& layer) {
    return machine.threads->count() * Tiling(machine.cpu, layer, kSize).thread_bytes();
  }

  static void run(const LayerRun& job) {
    const Cpu& cpu = job.machine.cpu;
    const Tiling plan(cpu, job.layer, kSize);
    const int64_t blocks = divide_up(plan.tiles, plan.block_tiles);
    const int64_t threads = job.machine.threads->count();
    const int64_t share = divide_up(plan.panels, blocks < 4 * threads && blocks % threads != 0 ? threads : 1);
    job.machine.for_tasks(blocks * divide_up(plan.panels, share), [&](int thread, int64_t task) {
      const int64_t tile = task % blocks * plan.block_tiles;
      const int64_t panel = task / blocks * share;
      PITH_WORD_SIMD(cpu, run_block<kSize>)(
          job, plan, {tile, std::min(plan.block_tiles, plan.tiles - tile), panel, std::min(plan.panels, panel + share)},
          job.scratch + thread * plan.thread_bytes());
    });
  }

  static constexpr Method method(const char* name) {
    return {.name = name,
            .supports = supports,
            .cost = cost,
            .packed_bytes = packed_bytes,
            .pack = pack,
            .scratch_bytes = scratch_bytes,
            .run = run,
            .reads_narrow = true,
            .family = "int8"};
  }
};

}  // namespace

constinit const Method kIntegerWinograd2Method = IntegerWinograd<2>::method("int8 winograd2");
constinit const Method kIntegerWinograd4Method = IntegerWinograd<4>::method("int8 winograd4");

}  // namespace pith::kernels
#endif
