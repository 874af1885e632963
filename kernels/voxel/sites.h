// Sets of active sites on a 3-D grid, as sorted keys. Coordinates are rows of (batch, c0, c1, c2).
#pragma once

#include <span>

#include "kernels/base/window.h"

namespace pith::kernels {

// A neighbour map keeps a row number in 24 bits.
inline constexpr int64_t kMostSites = int64_t{1} << 24;

// Tap t joins position o * stride - pad + t * dilation of the input with output o; if `transposed`, of the output with
// input o.
struct SiteWindow : Window {
  bool transposed = false;
};

// Packs coordinates into bit fields, so that keys sort as their coordinates do. It suits both of a window's grids.
class KeyLayout {
 public:
  explicit KeyLayout(const Window& window);

  [[nodiscard]] int bits() const { return bits_; }  // More than 62 do not fit.
  [[nodiscard]] int shift(int column) const { return shifts_[column]; }
  [[nodiscard]] int64_t field_size(int column) const { return static_cast<int64_t>(masks_[column]) + 1; }
  [[nodiscard]] int64_t field(uint64_t key, int column) const {
    return static_cast<int64_t>(key >> shifts_[column] & masks_[column]);
  }
  [[nodiscard]] uint64_t key(int64_t batch, int64_t c0, int64_t c1, int64_t c2) const {
    return static_cast<uint64_t>(batch << shifts_[0] | c0 << shifts_[1] | c1 << shifts_[2] | c2);
  }

 private:
  std::array<int, 4> shifts_{};
  std::array<uint64_t, 4> masks_{};
  int bits_ = 0;
};

struct Sites {
  std::span<const uint64_t> keys;  // Rising, and followed by kEndKeys times kEndKey.
  const uint32_t* rows = nullptr;  // The row of each key, or null if that is its position.

  [[nodiscard]] uint32_t row(size_t position) const {
    return rows != nullptr ? rows[position] : static_cast<uint32_t>(position);
  }
};
inline constexpr uint64_t kEndKey = ~uint64_t{0} >> 1;  // The largest, signed or not.
inline constexpr int64_t kEndKeys = 4;                  // The neighbour search looks at so many keys at once.

struct SiteFault {
  int64_t row = -1;   // -1 if all is well.
  int64_t twin = -1;  // The earlier row that it repeats, or -1 if it lies outside the grid.
};

int64_t sort_sites_bytes(int64_t count);
// `limits` are the batch size and the grid. The sites live in `memory`.
[[nodiscard]] SiteFault sort_sites(const KeyLayout& layout, const std::array<int64_t, 4>& limits,
                                   const int32_t* coordinates, int64_t count, std::byte* memory, Sites& sites);

// How many sites spread_sites() can make of `count`.
int64_t most_spread_sites(const SiteWindow& window, int axis, int64_t count);
int64_t spread_sites_bytes(const SiteWindow& window, int axis, int64_t count);
// The sites that a window reaches along one axis. Doing so for each axis in turn gives a layer's output sites.
Sites spread_sites(const KeyLayout& layout, const SiteWindow& window, int axis, const Sites& sites, std::byte* memory);

void write_coordinates(const KeyLayout& layout, const Sites& sites, int32_t* coordinates);

}  // namespace pith::kernels
