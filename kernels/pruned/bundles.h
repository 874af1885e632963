// How a pruned layer's weights are packed.
//
// The kernel sums four outputs at a time, a bundle: one row of 4x1 blocks, two of 2x1, or four of single weights. A
// step of a bundle has the next block of each of its rows, so the rows' sums never wait for each other. Rows are sorted
// by their length within a window of outputs, and what a shorter one lacks is filled with zeros that read a zero input.
//
// The depth is cut into slabs, so that the inputs of one stay in the L1 cache while all outputs read them.
//
//   biases, to a whole window
//   for each slab, window and bundle: its first step, and which rows of the window it has
//   for each step: the place of each block's input in the slab
//   for each step: four weights
#pragma once

#include "kernels/layer/method.h"

namespace pith::kernels {

inline constexpr int kBundleOutputs = 4;
inline constexpr int64_t kWindowOutputs = 64;
inline constexpr int64_t kPlaceFloats = 2;  // The unit of a place: x86 scales an index by 8 bytes for nothing.

// The vectors of pixels in a tile, whose sums fill most of the registers.
constexpr int tile_vectors(int registers) { return registers == 32 ? 4 : 3; }

struct Bundle {
  uint32_t first_step;
  uint8_t rows[kBundleOutputs];  // The first output of each, within the window.
};

struct BundleLayout {
  BundleLayout(const Cpu& cpu, const FilterShape& shape);

  [[nodiscard]] int64_t bundles() const { return slabs * slab_bundles; }
  // A slab's inputs, transposed, follow a row of zeros.
  [[nodiscard]] int64_t place_of(int64_t input) const { return (1 + input) * tile_pixels / kPlaceFloats; }

  int64_t tile_pixels;
  int64_t slab_depth;
  int64_t slabs;
  int64_t slab_bundles;
  int64_t bundle_rows;
};

struct Bundles {
  Bundles(const BundleLayout& layout, const FilterShape& shape, const void* packed);

  float* bias;
  Bundle* bundles;  // And one more, for the end of the last.
  uint16_t* places;
  float* weights;
};

int64_t bundles_bytes(const Cpu& cpu, const Layer& layer);
void pack_bundles(const Cpu& cpu, const Layer& layer, const Weights& weights, std::byte* workspace, std::byte* packed);
bool are_bundles_sound(const Cpu& cpu, const Layer& layer, const std::byte* packed);

}  // namespace pith::kernels
