#include "kernels/voxel/sites.h"

#include <bit>
#include <numeric>
#include <utility>

namespace pith::kernels {
namespace {

// A stable radix sort. It swaps each array with its spare after every pass.
void sort_by_key(int bits, int64_t count, std::array<uint64_t*, 2>& keys, std::array<uint32_t*, 2>& rows) {
  constexpr int kWidestDigit = 10;
  const int width = static_cast<int>(divide_up(bits, divide_up(bits, kWidestDigit)));
  for (int shift = 0; shift < bits; shift += width) {
    const auto digit = [&](int64_t i) { return keys[0][i] >> shift & ((uint64_t{1} << width) - 1); };
    std::array<uint32_t, size_t{1} << kWidestDigit> next{};
    for (int64_t i = 0; i < count; ++i) ++next[digit(i)];
    std::exclusive_scan(next.begin(), next.end(), next.begin(), 0U);
    for (int64_t i = 0; i < count; ++i) {
      const uint32_t place = next[digit(i)]++;
      keys[1][place] = keys[0][i];
      rows[1][place] = rows[0][i];
    }
    std::swap(keys[0], keys[1]);
    std::swap(rows[0], rows[1]);
  }
}

// The outputs that one tap reaches. They rise as the inputs do.
void follow_tap(const KeyLayout layout, const SiteWindow& window, int axis, int64_t tap, const Sites& sites,
                uint64_t* reached) {
  const WindowAxis along = window.axes[axis];
  const int shift = layout.shift(axis + 1);
  const bool transposed = window.transposed;
  for (const uint64_t key : sites.keys) {
    const int64_t input = layout.field(key, axis + 1);
    const int64_t distance = input - along.position(0, tap);
    int64_t output = along.position(input, tap);
    if (!transposed) output = along.stride <= 2 ? distance >> (along.stride - 1) : distance / along.stride;
    *reached = key + (static_cast<uint64_t>(output - input) << shift);
    const bool is_exact = transposed | (output * along.stride == distance);
    reached += static_cast<int>(is_exact) &
               static_cast<int>(static_cast<uint64_t>(output) < static_cast<uint64_t>(along.output));
  }
  *reached = kEndKey;
}

size_t merge(const uint64_t* a, const uint64_t* b, uint64_t* merged) {
  for (size_t count = 0;; ++count) {
    const uint64_t least = merged[count] = std::min(*a, *b);
    if (least == kEndKey) return count;
    a += *a == least ? 1 : 0;
    b += *b == least ? 1 : 0;
  }
}

}  // namespace

KeyLayout::KeyLayout(const Window& window) {
  for (int column = 3; column >= 0; --column) {
    const int64_t size =
        column > 0 ? std::max(window.axes[column - 1].input, window.axes[column - 1].output) : window.batch;
    masks_[column] = std::bit_ceil(static_cast<uint64_t>(size)) - 1;
    shifts_[column] = bits_;
    bits_ += std::popcount(masks_[column]);
  }
}

int64_t sort_sites_bytes(int64_t count) {
  return 2 * (padded_bytes<uint64_t>(count + kEndKeys) + padded_bytes<uint32_t>(count));
}

SiteFault sort_sites(const KeyLayout& layout, const std::array<int64_t, 4>& limits, const int32_t* coordinates,
                     int64_t count, std::byte* memory, Sites& sites) {
  std::array keys = {take<uint64_t>(memory, count + kEndKeys), take<uint64_t>(memory, count + kEndKeys)};
  std::array rows = {take<uint32_t>(memory, count), take<uint32_t>(memory, count)};
  for (int64_t row = 0; row < count; ++row, coordinates += 4) {
    for (int column = 0; column < 4; ++column) {
      if (coordinates[column] < 0 || coordinates[column] >= limits[column]) return {row};
    }
    keys[0][row] = layout.key(coordinates[0], coordinates[1], coordinates[2], coordinates[3]);
  }
  const bool in_order = std::is_sorted(keys[0], keys[0] + count);
  if (!in_order) {
    std::iota(rows[0], rows[0] + count, 0U);
    sort_by_key(layout.bits(), count, keys, rows);
  }
  std::fill_n(keys[0] + count, kEndKeys, kEndKey);
  sites = {{keys[0], static_cast<size_t>(count)}, in_order ? nullptr : rows[0]};
  const auto twin = static_cast<size_t>(std::ranges::adjacent_find(sites.keys) - sites.keys.begin());
  return twin == sites.keys.size() ? SiteFault{} : SiteFault{sites.row(twin + 1), sites.row(twin)};
}

int64_t most_spread_sites(const SiteWindow& window, int axis, int64_t count) {
  const WindowAxis& along = window.axes[axis];
  return count * (window.transposed ? along.kernel
                                    : divide_up(along.kernel, along.stride / std::gcd(along.stride, along.dilation)));
}

int64_t spread_sites_bytes(const SiteWindow& window, int axis, int64_t count) {
  return padded_bytes<uint64_t>(count + 1) +
         2 * padded_bytes<uint64_t>(most_spread_sites(window, axis, count) + kEndKeys);
}

Sites spread_sites(const KeyLayout& layout, const SiteWindow& window, int axis, const Sites& sites, std::byte* memory) {
  const int64_t room = most_spread_sites(window, axis, std::ssize(sites.keys)) + kEndKeys;
  auto* reached = take<uint64_t>(memory, std::ssize(sites.keys) + 1);
  auto* result = take<uint64_t>(memory, room);
  auto* spare = take<uint64_t>(memory, room);
  *result = kEndKey;
  size_t count = 0;
  for (int64_t tap = 0; tap < window.axes[axis].kernel; ++tap) {
    follow_tap(layout, window, axis, tap, sites, reached);
    count = merge(result, reached, spare);
    std::swap(result, spare);
  }
  std::fill_n(result + count, kEndKeys, kEndKey);
  return {{result, count}};
}

void write_coordinates(const KeyLayout& layout, const Sites& sites, int32_t* coordinates) {
  for (const uint64_t key : sites.keys) {
    for (int column = 0; column < 4; ++column) *coordinates++ = static_cast<int32_t>(layout.field(key, column));
  }
}

}  // namespace pith::kernels
