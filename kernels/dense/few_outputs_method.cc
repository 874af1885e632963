// A convolution with up to three outputs, as at the end of a vocoder or of a network that draws a mask. A GEMM tile
// would be nearly empty, so here the lanes hold the depth instead: each pixel's sum is a dot product, and eight pixels
// share the weights that they load.
#include <cstring>

#include "kernels/dense/methods.h"
#include "kernels/dense/patches.h"
#include "kernels/layer/costs.h"

#ifndef PITH_KERNELS_FEW_OUTPUTS_ONCE
#define PITH_KERNELS_FEW_OUTPUTS_ONCE
namespace pith::kernels {
namespace {

constexpr int64_t kDotPixels = 8;

}  // namespace
}  // namespace pith::kernels
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/few_outputs_method.cc"
#include <hwy/foreach_target.h>

#include "kernels/base/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

HWY_INLINE void dot_pixels(const Patches& patches, const float* const* table, const float* weights, float* results) {
  const int64_t length = patches.length();
  const int64_t whole = length & -kLanes;
  const auto rest = hn::FirstN(kTag, static_cast<size_t>(length - whole));
  Vec sums[2][4];
  for (int i = 0; i < kDotPixels; ++i) sums[i / 4][i % 4] = hn::Zero(kTag);
  HWY_UNROLL(1)
  for (int64_t segment = patches.segments(); segment > 0; --segment, table += kDotPixels, weights += length) {
    const auto add = [&](Vec factor, const auto& input) HWY_ATTR {
      for (int i = 0; i < kDotPixels; ++i) sums[i / 4][i % 4] = hn::MulAdd(input(i), factor, sums[i / 4][i % 4]);
    };
    HWY_UNROLL(1)
    for (int64_t k = 0; k < whole; k += kLanes)
      add(load(weights + k), [&](int i) HWY_ATTR { return load(table[i] + k); });
    if (whole == length) continue;
    add(hn::IfThenElseZero(rest, load(weights + whole)),
        [&](int i) HWY_ATTR { return hn::IfThenElseZero(rest, load(table[i] + whole)); });
  }
  for (int half = 0; half < 2; ++half)
    hn::StoreU(sums_of_lanes(sums[half]), hn::FixedTag<float, 4>(), results + 4 * half);
}

void run_pixels(const Convolution& job, Patches& patches, int64_t begin, int64_t end) {
  const int64_t outputs = job.shape.outputs;
  const int64_t depth = job.shape.depth();
  for (int64_t first = begin; first < end; first += kDotPixels) {
    const int64_t count = std::min(kDotPixels, end - first);
    const float** table = patches.locate(job.input, first, count, kDotPixels);
    HWY_UNROLL(1)
    for (int64_t output = 0; output < outputs; ++output) {
      float results[kDotPixels];
      dot_pixels(patches, table, job.packed + outputs + output * depth, results);
      HWY_UNROLL(1)
      for (int64_t i = 0; i < count; ++i) job.output[(first + i) * outputs + output] = results[i] + job.packed[output];
    }
  }
  job.epilogue.apply(job.machine.cpu, {end - begin, outputs, outputs}, job.output, begin * outputs);
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {
namespace {

bool supports(const Cpu& /*cpu*/, const Layer& layer) {
  return !layer.is_transposed && layer.shape.has_few_outputs() && layer.narrow.block_depth == 0;
}

// direct_cost() does not count the GEMM's empty lanes, so this is scaled to match. The figures are Zen 3's.
double cost(const Cpu& cpu, const Layer& layer) {
  constexpr double kVector = 1.3;
  constexpr double kSegment = 2;
  constexpr double kPixel = 10;
  const Patches patches(layer.shape, layer.window, kDotPixels);
  const auto vectors = static_cast<double>(divide_up(patches.length(), cpu.lanes()));
  const double own = static_cast<double>(patches.segments()) * (kSegment + kVector * vectors) + kPixel;
  return direct_cost(cpu, layer) * static_cast<double>(layer.shape.outputs) * own /
         static_cast<double>(layer.shape.depth());
}

// The biases, then the weights as they are.
int64_t packed_bytes(const Cpu& /*cpu*/, const Layer& layer) {
  return padded_bytes<float>(layer.shape.outputs * (1 + layer.shape.depth()));
}

void pack(const Cpu& cpu, const Layer& layer, const Weights& weights, std::byte* /*workspace*/, std::byte* packed) {
  auto* floats = reinterpret_cast<float*>(packed);
  std::memset(packed, 0, static_cast<size_t>(packed_bytes(cpu, layer)));
  if (weights.bias != nullptr) std::copy_n(weights.bias, layer.shape.outputs, floats);
  std::copy_n(weights.floats, layer.shape.outputs * layer.shape.depth(), floats + layer.shape.outputs);
}

int64_t scratch_bytes(const Machine& machine, const Layer& layer) {
  return machine.threads->count() * Patches(layer.shape, layer.window, kDotPixels).scratch_bytes();
}

void run(const LayerRun& layer_run) {
  constexpr int64_t kTaskPixels = 512;
  const Convolution job = Convolution::of(layer_run);
  const int64_t pixels = job.window.output_pixels();
  job.machine.for_tasks(divide_up(pixels, kTaskPixels), [&](int thread, int64_t task) {
    Patches patches(job.shape, job.window, kDotPixels);
    patches.attach(job.scratch + thread * patches.scratch_bytes());
    PITH_SIMD(job.machine.cpu, run_pixels)(job, patches, task * kTaskPixels,
                                           std::min(pixels, (task + 1) * kTaskPixels));
  });
}

}  // namespace

const Method kFewOutputsMethod = {.name = "few outputs",
                                  .supports = supports,
                                  .cost = cost,
                                  .packed_bytes = packed_bytes,
                                  .pack = pack,
                                  .scratch_bytes = scratch_bytes,
                                  .run = run,
                                  .suits_bands = true};

}  // namespace pith::kernels
#endif
