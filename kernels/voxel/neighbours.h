// Which input row each tap of each output site reads.
#pragma once

#include "kernels/base/threads.h"
#include "kernels/voxel/sites.h"

namespace pith::kernels {

// Outputs come in blocks of sites that lie near each other. A block has a list for each tap, of only those outputs
// whose input is active. The map is this header followed by its arrays, in one piece of memory.
struct NeighbourMap {
  static constexpr int64_t kBlock = 256;

  // An input row, and an output's position in its block.
  struct Pair {
    uint32_t bits;
    [[nodiscard]] int64_t input() const { return bits >> 8; }
    [[nodiscard]] int64_t position() const { return bits & 255; }
  };

  [[nodiscard]] int64_t blocks() const { return divide_up(outputs, kBlock); }
  // The output row at each position of a block.
  [[nodiscard]] std::span<const uint32_t> rows(int64_t block) const {
    return {all_rows + block * kBlock, static_cast<size_t>(std::min(kBlock, outputs - block * kBlock))};
  }
  [[nodiscard]] std::span<const Pair> pairs(int64_t block, int64_t tap) const {
    return {all_pairs + (block * taps + tap) * kBlock, counts[block * taps + tap]};
  }

  int64_t inputs;
  int64_t outputs;
  int64_t taps;
  uint32_t* all_rows;
  uint32_t* counts;
  Pair* all_pairs;
};

// Whether the window is of the usual kind, three taps wide, which has a search of its own.
bool searches_quickly(const KeyLayout& layout, const SiteWindow& window);

int64_t neighbour_map_bytes(int64_t outputs, int64_t taps);
// Builds a NeighbourMap at the start of `memory`.
void find_neighbours(const Machine& machine, const KeyLayout& layout, const SiteWindow& window, const Sites& inputs,
                     const Sites& outputs, std::byte* memory);

}  // namespace pith::kernels
