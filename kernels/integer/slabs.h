// The frame of the integer kernels whose vectors run across pixels, so that each weight is a scalar and any one can be
// skipped or added at the price of its own products alone.
//
// A slab is the input of two vectors of pixels, transposed. A kernel multiplies a slab by the weights of a group of 16
// outputs. The frame then requantizes the sums, and transposes the bytes back, so tensors stay channels-last.
//
//   for each tile of a few slabs:  transpose it
//     for each group:              its weights stay in the first-level cache
//       for each slab:             multiply, requantize, transpose back
#pragma once

#include "kernels/integer/methods.h"

namespace pith::kernels {

inline constexpr int64_t kSlabGroup = 16;

// The start of the packed weights. Each array has room for whole groups.
struct SlabOutputs {
  SlabOutputs(const FilterShape& shape, const std::byte* packed) : end(const_cast<std::byte*>(packed)) {
    const int64_t outputs = round_up(shape.outputs, kSlabGroup);
    sums = take<int32_t>(end, outputs);
    scales = take<float>(end, outputs);
    biases = take<float>(end, outputs);
  }

  static int64_t bytes(const FilterShape& shape) {
    return 3 * padded_bytes<float>(round_up(shape.outputs, kSlabGroup));
  }
  void pack(const FilterShape& shape, const Weights& weights) const;

  int32_t* sums;  // Of each output's weights.
  float* scales;
  float* biases;
  std::byte* end;
};

// One group's share of one slab.
struct SlabProduct {
  const void* weights;  // The kernel's own.
  int64_t first_output;
  int64_t outputs;
  const int32_t* slab;
  int64_t pixels;         // The sums of the slab's other pixels may be anything.
  const int32_t* starts;  // What each of the group's sums starts from.
  int32_t* sums;          // [16][2 vectors]
};

struct SlabKernel {
  // Both hold unsigned values. A quad is four steps of the depth in a lane, and the slab is [depth / 4][2 vectors].
  // With words, it is [depth][1 vector], in the order in which the processor packs two vectors into one.
  enum class Form : uint8_t { kQuads, kWords } form;
  int64_t tile_slabs;
  void (*multiply)(const SlabProduct& product);
  const void* weights;
};

int64_t slab_bytes(const Cpu& cpu, const FilterShape& shape, SlabKernel::Form form);
// How many fit the first-level cache together with their results, but at least one.
int64_t nearby_slabs(const Cpu& cpu, const FilterShape& shape, SlabKernel::Form form);
int64_t slab_scratch_bytes(const Machine& machine, const Layer& layer, SlabKernel::Form form, int64_t tile_slabs);
// Of all but the kernel's products.
double slab_cost(const Cpu& cpu, const Layer& layer, SlabKernel::Form form);
// The layer has one group, and its packed weights start with SlabOutputs.
void run_slabs(const LayerRun& job, const SlabKernel& kernel);

}  // namespace pith::kernels
