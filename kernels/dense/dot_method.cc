// Convolution with very few outputs, as a mask or a sound has. A GEMM tile would be almost empty, so the vectors lie
// along the depth instead. The packed weights are the biases, then the weights as they are.
#include "kernels/dense/methods.h"
#include "kernels/dense/patches.h"
#include "kernels/layer/costs.h"
#include "kernels/xnnpack/microkernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/dot_method.cc"
#include <hwy/foreach_target.h>

#include "kernels/base/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

void multiply_pixels(const Convolution& job, Patches& patches, int64_t begin, int64_t end) {
  constexpr int64_t kPixels = Microkernels::kMaxRows;
  const int64_t outputs = job.shape.outputs;
  const int64_t length = patches.length();
  const int64_t whole = length / kLanes * kLanes;
  const auto tail = hn::FirstN(kTag, static_cast<size_t>(length - whole));
  for (int64_t pixel = begin; pixel < end && (pixel % 256 >= kPixels || !job.machine.is_stopped()); pixel += kPixels) {
    const int64_t count = std::min(kPixels, end - pixel);
    const float** table = patches.locate(job.input, pixel, count, kPixels);
    const float* weights = job.packed + outputs;
    for (int64_t output = 0; output < outputs; ++output) {
      Vec sums[kPixels];
      for (Vec& sum : sums) sum = hn::Zero(kTag);
      for (int64_t segment = 0; segment < patches.segments(); ++segment, weights += length) {
        const auto add = [&](int64_t at, const auto& read) HWY_ATTR {
          const Vec weight = read(weights + at);
          HWY_UNROLL(8)
          for (int64_t p = 0; p < kPixels; ++p)
            sums[p] = hn::MulAdd(read(table[segment * kPixels + p] + at), weight, sums[p]);
        };
        HWY_UNROLL(1)
        for (int64_t at = 0; at < whole; at += kLanes) add(at, [](const float* from) HWY_ATTR { return load(from); });
        if (whole < length)
          add(whole, [&](const float* from) HWY_ATTR { return hn::IfThenElseZero(tail, load(from)); });
      }
      HWY_UNROLL(8)
      for (int64_t p = 0; p < kPixels; ++p) {
        if (p < count) job.output[(pixel + p) * outputs + output] = job.packed[output] + hn::ReduceSum(kTag, sums[p]);
      }
    }
  }
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {

namespace {

bool supports(const Cpu& /*cpu*/, const Layer& layer) {
  const FilterShape& shape = layer.shape;
  // In shallower layers, adding up the lanes would cost more than the empty part of a GEMM tile.
  return !layer.is_transposed && shape.groups == 1 && shape.outputs <= 3 && shape.depth() >= 24 * shape.outputs &&
         shape.group_inputs >= 8;
}

int64_t packed_bytes(const Cpu& /*cpu*/, const Layer& layer) {
  return layer.shape.outputs * (1 + layer.shape.depth()) * int64_t{sizeof(float)};
}

void pack(const Cpu& /*cpu*/, const Layer& layer, const Weights& weights, std::byte* /*workspace*/, std::byte* packed) {
  const FilterShape& shape = layer.shape;
  auto* floats = reinterpret_cast<float*>(packed);
  for (int64_t i = 0; i < shape.outputs; ++i) floats[i] = weights.bias != nullptr ? weights.bias[i] : 0;
  std::copy_n(weights.floats, shape.outputs * shape.depth(), floats + shape.outputs);
}

int64_t scratch_bytes(const Machine& machine, const Layer& layer) {
  return machine.threads->count() * Patches(layer.shape, layer.window, Microkernels::kMaxRows).scratch_bytes();
}

void run(const LayerRun& layer_run) {
  const Convolution job = Convolution::of(layer_run);
  job.machine.threads->for_ranges(job.window.output_pixels(), job.shape.depth(),
                                  [&](int thread, int64_t begin, int64_t end) {
                                    Patches patches(job.shape, job.window, Microkernels::kMaxRows);
                                    patches.attach(job.scratch + thread * patches.scratch_bytes());
                                    PITH_SIMD(job.machine.cpu, multiply_pixels)(job, patches, begin, end);
                                    job.epilogue.apply(job.machine.cpu, {1, (end - begin) * job.shape.outputs, 0},
                                                       job.output, begin * job.shape.outputs);
                                  });
}

}  // namespace

const Method kDotMethod = {.name = "dot",
                           .supports = supports,
                           .cost = direct_cost,
                           .packed_bytes = packed_bytes,
                           .pack = pack,
                           .scratch_bytes = scratch_bytes,
                           .run = run,
                           .suits_bands = true};

}  // namespace pith::kernels
#endif
