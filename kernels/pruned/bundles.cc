#include "kernels/pruned/bundles.h"

#include <cstring>

#include "kernels/pruned/method.h"

namespace pith::kernels {
namespace {

// A row of blocks, over some inputs.
class BlockRow {
 public:
  BlockRow() = default;
  BlockRow(const FilterShape& shape, const float* weights, int64_t first_output, int64_t begin, int64_t end)
      : depth_(shape.depth()),
        rows_(std::min(shape.block_rows, shape.outputs - first_output)),
        weights_(rows_ > 0 ? weights + first_output * depth_ : nullptr),
        next_(begin),
        end_(rows_ > 0 ? end : begin) {}

  // The input of the next block that is kept, or -1. Its weights go to `block`.
  int64_t take(float* block) {
    for (; next_ < end_; ++next_) {
      bool is_kept = false;
      for (int64_t r = 0; r < rows_; ++r) is_kept |= weights_[r * depth_ + next_] != 0;
      if (!is_kept) continue;
      for (int64_t r = 0; r < rows_; ++r) block[r] = weights_[r * depth_ + next_];
      return next_++;
    }
    return -1;
  }

  [[nodiscard]] int64_t length() const {
    BlockRow rest = *this;
    float block[kBundleOutputs];
    int64_t count = 0;
    while (rest.take(block) >= 0) ++count;
    return count;
  }

 private:
  int64_t depth_ = 0;
  int64_t rows_ = 0;
  const float* weights_ = nullptr;
  int64_t next_ = 0;
  int64_t end_ = 0;
};

// Gives the number of steps, and writes those that the shape has room for unless `packed` is null.
int64_t lay_out_bundles(const BundleLayout& layout, const FilterShape& shape, const float* weights,
                        const Bundles* packed) {
  struct Row {
    BlockRow blocks;
    int64_t length;
    int64_t output;
  };
  Bundle* bundle = packed != nullptr ? packed->bundles : nullptr;
  int64_t steps = 0;
  for (int64_t slab = 0; slab < layout.slabs; ++slab) {
    const int64_t begin = slab * layout.slab_depth;
    const int64_t end = std::min(shape.depth(), begin + layout.slab_depth);
    for (int64_t first = 0; first < shape.outputs; first += kWindowOutputs) {
      std::array<Row, kWindowOutputs> rows;
      const int64_t count =
          round_up(std::min(kWindowOutputs, shape.outputs - first), kBundleOutputs) / shape.block_rows;
      for (int64_t i = 0; i < count; ++i) {
        const BlockRow blocks(shape, weights, first + i * shape.block_rows, begin, end);
        const int64_t length = blocks.length();
        int64_t place = i;
        for (; place > 0 && rows[place - 1].length < length; --place) rows[place] = rows[place - 1];
        rows[place] = {blocks, length, i * shape.block_rows};
      }
      for (int64_t i = 0; i < count; steps += rows[i].length, i += layout.bundle_rows) {
        if (packed == nullptr) continue;
        bundle->first_step = static_cast<uint32_t>(std::min(steps, shape.steps));
        for (int64_t r = 0; r < layout.bundle_rows; ++r) {
          bundle->rows[r] = static_cast<uint8_t>(rows[i + r].output);
          for (int64_t step = steps; step < std::min(steps + rows[i + r].length, shape.steps); ++step) {
            const int64_t input =
                rows[i + r].blocks.take(packed->weights + step * kBundleOutputs + r * shape.block_rows);
            packed->places[step * layout.bundle_rows + r] = static_cast<uint16_t>(layout.place_of(input - begin));
          }
        }
        ++bundle;
      }
    }
  }
  if (packed != nullptr) bundle->first_step = static_cast<uint32_t>(std::min(steps, shape.steps));
  return steps;
}

}  // namespace

BundleLayout::BundleLayout(const Cpu& cpu, const FilterShape& shape)
    : tile_pixels(int64_t{tile_vectors(cpu.vector_registers())} * cpu.lanes()),
      slab_bundles(divide_up(shape.outputs, kBundleOutputs)),
      bundle_rows(kBundleOutputs / shape.block_rows) {
  constexpr int64_t kSmallSlab = 24 * 1024;   // Bytes: three quarters of the smallest usual L1 cache.
  constexpr int64_t kLargeSlab = 256 * 1024;  // Half of what a place can reach.
  // Each slab loads and stores every sum once more, which pays only if a row has this many blocks there for each
  // output.
  constexpr double kFewestBlocks = 4;
  const int64_t depth = std::max<int64_t>(shape.depth(), 1);
  const int64_t row_bytes = tile_pixels * int64_t{sizeof(float)};
  slabs = divide_up(depth, kSmallSlab / row_bytes);
  if (static_cast<double>(shape.blocks) < kFewestBlocks * static_cast<double>(slabs * shape.outputs))
    slabs = divide_up(depth, kLargeSlab / row_bytes);
  slab_depth = divide_up(depth, slabs);
}

Bundles::Bundles(const BundleLayout& layout, const FilterShape& shape, const void* packed) {
  auto* next = static_cast<std::byte*>(const_cast<void*>(packed));
  bias = take<float>(next, round_up(shape.outputs, kWindowOutputs));
  bundles = take<Bundle>(next, layout.bundles() + 1);
  places = take<uint16_t>(next, shape.steps * layout.bundle_rows);
  weights = reinterpret_cast<float*>(next);
}

int64_t bundles_bytes(const Cpu& cpu, const Layer& layer) {
  const FilterShape& shape = layer.shape;
  const BundleLayout layout(cpu, shape);
  return padded_bytes<float>(round_up(shape.outputs, kWindowOutputs)) + padded_bytes<Bundle>(layout.bundles() + 1) +
         padded_bytes<uint16_t>(shape.steps * layout.bundle_rows) +
         shape.steps * kBundleOutputs * int64_t{sizeof(float)};
}

void pack_bundles(const Cpu& cpu, const Layer& layer, const Weights& weights, std::byte* /*workspace*/,
                  std::byte* packed) {
  std::memset(packed, 0, static_cast<size_t>(bundles_bytes(cpu, layer)));
  const BundleLayout layout(cpu, layer.shape);
  const Bundles bundles(layout, layer.shape, packed);
  if (weights.bias != nullptr) std::copy_n(weights.bias, layer.shape.outputs, bundles.bias);
  lay_out_bundles(layout, layer.shape, weights.floats, &bundles);
}

bool are_bundles_sound(const Cpu& cpu, const Layer& layer, const std::byte* packed) {
  const FilterShape& shape = layer.shape;
  const BundleLayout layout(cpu, shape);
  const Bundles given(layout, shape, packed);
  for (const Bundle* bundle = given.bundles; bundle != given.bundles + layout.bundles(); ++bundle) {
    if (bundle[0].first_step > bundle[1].first_step ||
        std::ranges::any_of(bundle->rows, [&](int row) { return row + shape.block_rows > kWindowOutputs; }))
      return false;
  }
  return given.bundles[layout.bundles()].first_step <= shape.steps &&
         std::all_of(given.places, given.places + shape.steps * layout.bundle_rows,
                     [&](int place) { return place < layout.place_of(layout.slab_depth); });
}

int64_t count_blocks(const FilterShape& shape, const float* weights) {
  int64_t count = 0;
  for (int64_t first = 0; first < shape.outputs; first += shape.block_rows)
    count += BlockRow(shape, weights, first, 0, shape.depth()).length();
  return count;
}

int64_t count_steps(const Cpu& cpu, const FilterShape& shape, const float* weights) {
  return lay_out_bundles(BundleLayout(cpu, shape), shape, weights, nullptr);
}

}  // namespace pith::kernels
