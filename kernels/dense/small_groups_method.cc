// Grouped convolution whose groups, of 4, 8 or 16 channels in and out, fit in one vector. A GEMM tile would be mostly
// empty there.
//
// Input lane l feeds the output lanes l ^ r, for each r below the group's size. So for one r the layer is depthwise,
// and its sums only have to change lanes once, after all the taps. A round keeps four such r in registers.
//
// Packed layout, for each vector of channels: the biases, then for each round and tap four vectors of weights.
#include "kernels/dense/methods.h"
#include "kernels/layer/costs.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/small_groups_method.cc"
#include <hwy/foreach_target.h>

#include "kernels/base/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

constexpr int kGroupPixels = kRegisters == 32 ? 6 : 3;

// `table` has kGroupPixels inputs for each tap, of which the first `pixels` are wanted.
HWY_NOINLINE void compute_groups(const Convolution& job, const float* const* table, int64_t pixels, float* output) {
  constexpr hn::RebindToSigned<Tag> kIndices;
  const int64_t channels = job.shape.outputs;
  const int64_t size = job.shape.group_inputs;
  const int64_t taps = job.shape.taps();
  const Bounds bounds = job.epilogue.bounds();
  const float* weights = job.packed;
  HWY_UNROLL(1)
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    float results[kGroupPixels][kLanes];
    for (auto& result : results) store(load(weights), result);
    weights += kLanes;
    HWY_UNROLL(1)
    for (int32_t first = 0; first < size; first += 4) {
      Vec sums[kGroupPixels][4];
      for (auto& four : sums) four[0] = four[1] = four[2] = four[3] = hn::Zero(kTag);
      HWY_UNROLL(1)
      for (int64_t tap = 0; tap < taps; ++tap, weights += 4 * kLanes) {
        Vec inputs[kGroupPixels];
        for (int p = 0; p < kGroupPixels; ++p) inputs[p] = load(table[tap * kGroupPixels + p] + channel);
        for (int r = 0; r < 4; ++r) {
          for (int p = 0; p < kGroupPixels; ++p)
            sums[p][r] = hn::MulAdd(inputs[p], load(weights + r * kLanes), sums[p][r]);
          keep_order();
        }
      }
      const auto partners = hn::IndicesFromVec(kTag, hn::Xor(hn::Iota(kIndices, 0), hn::Set(kIndices, first)));
      HWY_UNROLL(6)
      for (int p = 0; p < kGroupPixels; ++p) {
        Vec sum = sums[p][0] + hn::Shuffle2301(sums[p][1]) + hn::Shuffle1032(sums[p][2] + hn::Shuffle2301(sums[p][3]));
        if constexpr (kLanes > 4) sum = hn::TableLookupLanes(sum, partners);
        store(load(results[p]) + sum, results[p]);
      }
    }
    HWY_UNROLL(1)
    for (int64_t p = 0; p < pixels; ++p) {
      store_up_to(clamp(load(results[p]), splat(bounds.low), splat(bounds.high)), output + p * channels + channel,
                  channels - channel);
    }
  }
}

void run_group_piece(const Convolution& job, int64_t line_number, int64_t begin, int64_t end, const float* zeros,
                     const float** table) {
  const Window& window = job.window;
  const auto& [depth, height, width] = window.axes;
  const int64_t channels = job.shape.outputs;
  const Window::Line line = window.line(line_number);
  const int64_t offset = line_number * width.output * channels;
  HWY_UNROLL(1)
  for (int64_t x = begin; x < end; x += kGroupPixels) {
    const float** next = table;
    HWY_UNROLL(1)
    for (int64_t z = 0; z < depth.kernel; ++z) {
      HWY_UNROLL(1)
      for (int64_t y = 0; y < height.kernel; ++y) {
        const bool is_inside = depth.contains(depth.position(line.z, z)) && height.contains(height.position(line.y, y));
        const int64_t row = is_inside ? window.input_row(line, z, y) : 0;
        HWY_UNROLL(1)
        for (int64_t tap = 0; tap < width.kernel; ++tap) {
          HWY_UNROLL(1)
          for (int p = 0; p < kGroupPixels; ++p) {
            const int64_t at = width.position(x + p, tap);
            *next++ = is_inside && width.contains(at) ? job.input + (row + at) * channels : zeros;
          }
        }
      }
    }
    compute_groups(job, table, std::min<int64_t>(kGroupPixels, end - x), job.output + offset + x * channels);
  }
  job.epilogue.finish(job.machine.cpu, {end - begin, channels, channels}, job.output, offset + begin * channels);
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {
namespace {

constexpr int64_t kMostGroupPixels = 6;

bool supports(const Cpu& cpu, const Layer& layer) {
  const int64_t size = layer.shape.group_inputs;
  return !layer.is_transposed && layer.shape.groups > 1 && layer.shape.group_outputs() == size &&
         (size == 4 || size == 8 || size == 16) && size <= cpu.lanes();
}

int64_t packed_bytes(const Cpu& cpu, const Layer& layer) {
  return round_up(layer.shape.outputs, cpu.lanes()) * (1 + layer.shape.depth()) * int64_t{sizeof(float)};
}

void pack(const Cpu& cpu, const Layer& layer, const Weights& weights, std::byte* /*workspace*/, std::byte* packed) {
  const int64_t lanes = cpu.lanes();
  const int64_t size = layer.shape.group_inputs;
  const int64_t taps = layer.shape.taps();
  std::fill_n(packed, packed_bytes(cpu, layer), std::byte{});
  for (int64_t input = 0; input < layer.shape.outputs; ++input) {
    float* column = reinterpret_cast<float*>(packed) + input / lanes * lanes * (1 + taps * size) + input % lanes;
    if (weights.bias != nullptr) *column = weights.bias[input];
    for (int64_t step = 0; step < taps * size; ++step) {
      const int64_t r = step / (4 * taps) * 4 + step % 4;
      column[(1 + step) * lanes] = weights.floats[((input ^ r) * taps + step / 4 % taps) * size + input % size];
    }
  }
}

int64_t table_bytes(const FilterShape& shape) { return padded_bytes<float*>(shape.taps() * kMostGroupPixels); }

int64_t scratch_bytes(const Machine& machine, const Layer& layer) {
  return padded_bytes<float>(layer.shape.outputs) + machine.threads->count() * table_bytes(layer.shape);
}

void run(const LayerRun& layer_run) {
  const Convolution job = Convolution::of(layer_run);
  constexpr int64_t kPiece = 20 * kMostGroupPixels;  // Long lines, as in audio, are shared between threads too.
  std::byte* tables = job.scratch;
  auto* zeros = take<float>(tables, job.shape.outputs);
  std::fill_n(zeros, job.shape.outputs, 0.0F);
  const int64_t width = job.window.axes[2].output;
  const int64_t pieces = divide_up(width, kPiece);
  job.machine.for_tasks(job.window.output_lines() * pieces, [&](int thread, int64_t task) {
    const int64_t begin = task % pieces * kPiece;
    PITH_SIMD(job.machine.cpu, run_group_piece)(
        job, task / pieces, begin, std::min(width, begin + kPiece), zeros,
        reinterpret_cast<const float**>(tables + thread * table_bytes(job.shape)));
  });
}

}  // namespace

const Method kSmallGroupsMethod = {.name = "small groups",
                                   .supports = supports,
                                   .cost = direct_cost,
                                   .packed_bytes = packed_bytes,
                                   .pack = pack,
                                   .scratch_bytes = scratch_bytes,
                                   .run = run,
                                   .suits_bands = true};

}  // namespace pith::kernels
#endif
