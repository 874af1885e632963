// The neighbour search, as a merge of sorted lists instead of a hash table. A site's key sorts by batch, z, y and x,
// and the inputs and outputs are both sorted. One row of a window's taps (a fixed z and y) covers a short range of
// keys, and that range only moves forward from one output to the next. So for each block of outputs and each row of
// taps, one binary search places a cursor, which then passes once over the inputs. Each site in range is appended to
// its tap's list as a pair (input row, output's place in the block).
#include "kernels/voxel/neighbours.h"

#include <new>

namespace pith::kernels {
namespace {

constexpr int64_t kBlock = NeighbourMap::kBlock;

// Finds the pairs of one block of outputs, under any window.
class BlockSearch {
 public:
  BlockSearch(const KeyLayout& layout, const SiteWindow& window, const Sites& inputs, std::span<const uint64_t> outputs)
      : layout_(layout), window_(window), inputs_(inputs), count_(static_cast<uint32_t>(outputs.size())) {
    for (size_t i = 0; i < outputs.size(); ++i) {
      origins_[i].batch = layout.key(layout.field(outputs[i], 0), 0, 0, 0);
      for (int axis = 0; axis < 3; ++axis) {
        const int64_t cell = layout.field(outputs[i], axis + 1);
        origins_[i].cell[axis] = window.transposed ? cell + window.axes[axis].pad : window.axes[axis].position(cell);
      }
    }
  }

  // One row of taps. The inputs that it reads rise as the outputs do, so one cursor passes over them.
  void find_row(int64_t tap_z, int64_t tap_y, uint32_t* counts, NeighbourMap::Pair* pairs) const {
    const auto [depth, height, width] = window_.axes;
    const bool transposed = window_.transposed;
    const int64_t reach = (width.kernel - 1) * width.dilation;
    const uint64_t* keys = inputs_.keys.data();
    const uint64_t* cursor = nullptr;
    std::fill_n(counts, width.kernel, 0U);
    for (uint32_t position = 0; position < count_; ++position) {
      const auto [z0, y0, x0] = origins_[position].cell;
      const int64_t z = input_under(depth, z0, tap_z);
      const int64_t y = input_under(height, y0, tap_y);
      const int64_t first = std::max<int64_t>(0, transposed ? divide_up(x0 - reach, width.stride) : x0);
      const int64_t last = std::min(width.input - 1, transposed ? x0 / width.stride : x0 + reach);
      if (!depth.contains(z) || !height.contains(y) || last < first) continue;

      const uint64_t line = origins_[position].batch | layout_.key(0, z, y, 0);
      const uint64_t low = line + static_cast<uint64_t>(first);
      if (cursor == nullptr) cursor = std::lower_bound(keys, keys + inputs_.keys.size(), low);
      while (*cursor < low) ++cursor;
      for (const uint64_t* site = cursor; *site <= line + static_cast<uint64_t>(last); ++site) {
        const auto x = static_cast<int64_t>(*site - line);
        int64_t tap = transposed ? x0 - x * width.stride : x - x0;
        if (width.dilation != 1) {
          if (tap % width.dilation != 0) continue;
          tap /= width.dilation;
        }
        pairs[tap * kBlock + counts[tap]++] = {inputs_.row(static_cast<size_t>(site - keys)) << 8 | position};
      }
    }
  }

 private:
  // Where an output's first tap lies: on the input's grid, or on one that is finer by the stride if transposed.
  struct Origin {
    uint64_t batch;
    std::array<int64_t, 3> cell;
  };

  // It may lie outside the grid.
  [[nodiscard]] int64_t input_under(const WindowAxis& axis, int64_t origin, int64_t tap) const {
    if (!window_.transposed) return origin + tap * axis.dilation;
    const int64_t fine = origin - tap * axis.dilation;
    return fine % axis.stride == 0 ? fine / axis.stride : -1;
  }

  KeyLayout layout_;
  SiteWindow window_;
  Sites inputs_;
  uint32_t count_;
  std::array<Origin, kBlock> origins_;
};

// The same where searches_quickly(), with half the instructions and no branch on whether a site is there.
class QuickSearch {
 public:
  QuickSearch(const KeyLayout& layout, const SiteWindow& window, const Sites& inputs, std::span<const uint64_t> outputs)
      : inputs_(inputs),
        z_step_(window.axes[0].dilation << layout.shift(1)),
        y_step_(window.axes[1].dilation << layout.shift(2)),
        count_(static_cast<uint32_t>(outputs.size())) {
    for (size_t i = 0; i < outputs.size(); ++i) {
      origins_[i] = layout.field(outputs[i], 0) << layout.shift(0);
      for (int axis = 0; axis < 3; ++axis)
        origins_[i] += window.axes[axis].position(layout.field(outputs[i], axis + 1)) << layout.shift(axis + 1);
    }
  }

  // Each tap always writes a pair, and keeps it only if it is real.
  void find_row(int64_t tap_z, int64_t tap_y, uint32_t* counts, NeighbourMap::Pair* pairs) const {
    const auto* keys = reinterpret_cast<const int64_t*>(inputs_.keys.data());
    const int64_t offset = tap_z * z_step_ + tap_y * y_step_;
    int64_t cursor = std::lower_bound(keys, keys + inputs_.keys.size(), origins_[0] + offset) - keys;
    NeighbourMap::Pair* ends[] = {pairs, pairs + kBlock, pairs + 2 * kBlock};
    for (uint32_t position = 0, count = count_; position < count; ++position) {
      const int64_t first = origins_[position] + offset;
      const auto is_behind = [&](int64_t ahead) { return int64_t{keys[cursor + ahead] < first}; };
      do {
        cursor += is_behind(0) + is_behind(1) + is_behind(2) + is_behind(3);
      } while (is_behind(0) != 0);
      int64_t site = cursor;
      for (int64_t tap = 0; tap < 3; ++tap) {
        const int64_t is_there{keys[site] == first + tap};
        *ends[tap] = {static_cast<uint32_t>(site) << 8 | position};
        ends[tap] += is_there;
        site += is_there;
      }
    }
    for (int64_t tap = 0; tap < 3; ++tap, pairs += kBlock) {
      counts[tap] = static_cast<uint32_t>(ends[tap] - pairs);
      for (NeighbourMap::Pair* pair = pairs; inputs_.rows != nullptr && pair != ends[tap]; ++pair)
        pair->bits = inputs_.rows[pair->input()] << 8 | static_cast<uint32_t>(pair->position());
    }
  }

 private:
  Sites inputs_;
  int64_t z_step_;
  int64_t y_step_;
  uint32_t count_;
  std::array<int64_t, kBlock> origins_;  // The key under each output's first tap.
};

}  // namespace

// The fields of a key need room for the cells that hang over the grid. Then a tap's key is its output's plus a
// constant, and outside the grid it is no site's.
bool searches_quickly(const KeyLayout& layout, const SiteWindow& window) {
  for (int i = 0; i < 3; ++i) {
    const WindowAxis& axis = window.axes[i];
    const int64_t end = std::max(axis.input, axis.position(axis.output - 1, axis.kernel - 1) + 1);
    if (axis.pad < 0 || end + axis.pad > layout.field_size(i + 1)) return false;
  }
  return !window.transposed && window.axes[2].kernel == 3 && window.axes[2].dilation == 1;
}

int64_t neighbour_map_bytes(int64_t outputs, int64_t taps) {
  const int64_t lists = divide_up(outputs, kBlock) * taps;
  return padded_bytes<NeighbourMap>(1) + padded_bytes<uint32_t>(outputs) + padded_bytes<uint32_t>(lists) +
         padded_bytes<NeighbourMap::Pair>(lists * kBlock);
}

void find_neighbours(const Machine& machine, const KeyLayout& layout, const SiteWindow& window, const Sites& inputs,
                     const Sites& outputs, std::byte* memory) {
  NeighbourMap& map = *new (take<NeighbourMap>(memory, 1))
                          NeighbourMap{std::ssize(inputs.keys), std::ssize(outputs.keys), window.taps()};
  map.all_rows = take<uint32_t>(memory, map.outputs);
  map.counts = take<uint32_t>(memory, map.blocks() * map.taps);
  map.all_pairs = reinterpret_cast<NeighbourMap::Pair*>(memory);
  const bool is_usual = searches_quickly(layout, window);
  machine.threads->for_tasks(map.blocks(), [&](int, int64_t block) {
    const auto start = static_cast<size_t>(block * kBlock);
    const std::span<const uint64_t> keys = outputs.keys.subspan(start, map.rows(block).size());
    for (size_t i = start; i < start + keys.size(); ++i) map.all_rows[i] = outputs.row(i);
    const auto find_rows = [&](const auto& search) {
      for (int64_t row = 0; row < window.axes[0].kernel * window.axes[1].kernel; ++row) {
        const int64_t list = block * map.taps + row * window.axes[2].kernel;
        search.find_row(row / window.axes[1].kernel, row % window.axes[1].kernel, map.counts + list,
                        map.all_pairs + list * kBlock);
      }
    };
    is_usual ? find_rows(QuickSearch(layout, window, inputs, keys))
             : find_rows(BlockSearch(layout, window, inputs, keys));
  });
}

}  // namespace pith::kernels
