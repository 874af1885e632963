#include "kernels/layer/background.h"

#include <cstring>

namespace pith::kernels {
namespace {

constexpr int64_t kSide = 4;          // Of a block and a tile. Winograd's tiles are no larger.
constexpr int64_t kTilesAtOnce = 48;  // Winograd then reads its weights about as often as on a whole map.
// Beyond this share of the tiles, copying their patches costs what skipping the others saves.
constexpr double kMostOccupied = 0.85;

// A cell is an output pixel, or for a transposed layer an input pixel with the outputs that it alone makes.
struct Tiling {
  explicit Tiling(const Layer& layer)
      : down(cells_of(layer, 1)),
        across(cells_of(layer, 2)),
        patch(layer.window),
        inputs(layer.shape.inputs()),
        outputs(layer.shape.outputs),
        rows(layer.window.batch * divide_up(down.output, kSide)),
        columns(divide_up(across.output, kSide)) {
    for (const size_t axis : {1, 2}) {
      WindowAxis& along = patch.axes[axis];
      along.input = (axis == 1 ? down : across).reach(kSide);
      along.output = layer.is_transposed ? kSide * along.stride : kSide;
      along.pad = 0;
    }
  }

  static WindowAxis cells_of(const Layer& layer, size_t axis) {
    const WindowAxis& along = layer.window.axes[axis];
    return layer.is_transposed ? WindowAxis{along.input, along.input} : along;
  }

  [[nodiscard]] int64_t patch_floats() const { return patch.axes[1].input * patch.axes[2].input * inputs; }
  [[nodiscard]] int64_t result_floats() const { return patch.axes[1].output * patch.axes[2].output * outputs; }
  [[nodiscard]] Layer layer_of(const Layer& whole, int64_t tiles) const {
    Layer layer = whole.over(patch);
    layer.window.batch = tiles;
    return layer;
  }

  [[nodiscard]] int64_t thread_bytes(const Cpu& cpu, const Method& method, const Layer& layer) const {
    Threads alone;
    const int64_t inner = method.scratch_bytes({cpu, &alone}, layer_of(layer, kTilesAtOnce));
    return padded_bytes<float>(kTilesAtOnce * patch_floats()) + padded_bytes<float>(kTilesAtOnce * result_floats()) +
           round_up(inner, kAlignment);
  }

  WindowAxis down;
  WindowAxis across;
  Window patch;
  int64_t inputs;
  int64_t outputs;
  int64_t rows;  // Of tiles, in all images.
  int64_t columns;
};

class BackgroundRun : Tiling {
 public:
  BackgroundRun(const Method& method, const LayerRun& run)
      : Tiling(run.layer),
        method_(method),
        run_(run),
        input_(static_cast<const float*>(run.input)),
        scratch_(run.scratch) {
    differs_ = take<bool>(scratch_, run.layer.window.batch * down.input * across.input);
    cells_ = take<uint16_t>(scratch_, rows * columns);
    occupied_ = take<int64_t>(scratch_, rows * columns);
    plain_result_ = take<float>(scratch_, result_floats());
  }

  bool run() {
    find_background();
    mark_pixels();
    int64_t count = 0;
    for (int64_t tile = 0; tile < rows * columns; ++tile) {
      cells_[tile] = occupied_cells(tile);
      if (cells_[tile] != 0) occupied_[count++] = tile;
    }
    if (static_cast<double>(count) > kMostOccupied * static_cast<double>(rows * columns)) return false;

    const int64_t own_bytes = thread_bytes(run_.machine.cpu, method_, run_.layer);
    compute_plain_result();
    const int64_t batches = round_up(divide_up(count, kTilesAtOnce), run_.machine.threads->count());
    run_.machine.for_tasks(batches + rows, [&](int thread, int64_t task) {
      if (task < batches)
        return compute_tiles(count * task / batches, count * (task + 1) / batches, scratch_ + thread * own_bytes);
      for (int64_t tile = (task - batches) * columns; tile < (task - batches + 1) * columns; ++tile) {
        if (cells_[tile] == 0) place(tile, nullptr);
      }
    });
    return true;
  }

 private:
  struct Corner {
    int64_t image;
    int64_t y;  // In cells.
    int64_t x;
  };

  [[nodiscard]] Corner corner_of(int64_t tile) const {
    const int64_t per_image = rows / run_.layer.window.batch;
    return {tile / columns / per_image, tile / columns % per_image * kSide, tile % columns * kSide};
  }
  [[nodiscard]] size_t pixel_bytes() const { return static_cast<size_t>(inputs) * sizeof(float); }
  [[nodiscard]] const float* in_block(const float* block, int64_t y, int64_t x) const {
    return block + ((y & (kSide - 1)) * across.input + (x & (kSide - 1))) * inputs;
  }

  // By a vote among some blocks of the first image.
  void find_background() {
    constexpr int64_t kSamples = 23;
    constexpr int64_t kStep = 7919;  // Blocks. A prime, which spreads the samples over any map.
    const int64_t wide = across.input / kSide;
    const float* kinds[kSamples];
    int64_t votes[kSamples] = {};
    int64_t kind_count = 0;
    for (int64_t sample = 1; sample <= kSamples; ++sample) {
      const int64_t number = sample * kStep % (down.input / kSide * wide);
      const float* block = input_ + (number / wide * across.input + number % wide) * kSide * inputs;
      const auto is_alike = [&](const float* other) {
        int64_t y = 0;
        while (y < kSide && std::memcmp(in_block(block, y, 0), in_block(other, y, 0), kSide * pixel_bytes()) == 0) ++y;
        return y == kSide;
      };
      const int64_t kind = std::find_if(kinds, kinds + kind_count, is_alike) - kinds;
      if (kind == kind_count) kinds[kind_count++] = block;
      ++votes[kind];
    }
    background_ = kinds[std::max_element(votes, votes + kind_count) - votes];
    is_constant_ = true;
    for (int64_t i = 1; i < kSide * kSide; ++i)
      is_constant_ = is_constant_ && std::memcmp(background_, in_block(background_, i / kSide, i), pixel_bytes()) == 0;
    is_padding_ =
        is_constant_ && std::all_of(background_, background_ + inputs, [](float value) { return value == 0; });
  }

  void mark_pixels() {
    run_.machine.threads->for_ranges(
        run_.layer.window.batch * down.input, across.input * inputs, [&](int, int64_t begin, int64_t end) {
          for (int64_t line = begin; line < end; ++line) {
            for (int64_t x = 0, pixel = line * across.input; x < across.input; ++x, ++pixel) {
              const float* plain = is_constant_ ? background_ : in_block(background_, line % down.input, x);
              differs_[pixel] = std::memcmp(input_ + pixel * inputs, plain, pixel_bytes()) != 0;
            }
          }
        });
  }

  // A bit for each cell of the tile that reads anything but the background.
  [[nodiscard]] uint16_t occupied_cells(int64_t tile) const {
    const Corner corner = corner_of(tile);
    const int64_t span = across.reach(1);
    uint32_t cells = 0;
    for (int64_t row = 0; row < patch.axes[1].input; ++row) {
      const int64_t y = down.position(corner.y) + row;
      uint32_t marks = 0;
      for (int64_t column = 0; column < patch.axes[2].input; ++column) {
        const int64_t x = across.position(corner.x) + column;
        const bool is_inside = down.contains(y) && across.contains(x);
        if (is_inside ? differs_[(corner.image * down.input + y) * across.input + x] : !is_padding_)
          marks |= 1U << column;
      }
      for (int64_t cell = 0; marks != 0 && cell < kSide * kSide; ++cell) {
        const int64_t below = row - cell / kSide * down.stride;
        const bool exists = corner.y + cell / kSide < down.output && corner.x + cell % kSide < across.output;
        if (exists && below >= 0 && below < down.reach(1) &&
            (marks >> cell % kSide * across.stride & ((1U << span) - 1)) != 0)
          cells |= 1U << cell;
      }
    }
    return static_cast<uint16_t>(cells);
  }

  // pixel(y, x) is null for padding.
  template <typename Pixel>
  void copy_patch(Corner corner, const Pixel& pixel, float* target) const {
    for (int64_t row = 0; row < patch.axes[1].input; ++row) {
      for (int64_t column = 0; column < patch.axes[2].input; ++column, target += inputs) {
        const float* source = pixel(down.position(corner.y) + row, across.position(corner.x) + column);
        source != nullptr ? std::memcpy(target, source, pixel_bytes()) : std::memset(target, 0, pixel_bytes());
      }
    }
  }

  // Runs the layer on the patches that fill(patches) makes. Returns their results.
  template <typename Fill>
  const float* compute(int64_t count, std::byte* scratch, const Fill& fill) const {
    auto* patches = take<float>(scratch, kTilesAtOnce * patch_floats());
    auto* results = take<float>(scratch, kTilesAtOnce * result_floats());
    fill(patches);
    Threads alone;
    method_.run(
        {run_.machine.with(alone), layer_of(run_.layer, count), run_.packed, patches, {}, nullptr, results, scratch});
    return results;
  }

  void compute_plain_result() {
    const float* result = compute(1, scratch_, [&](float* patches) {
      copy_patch({}, [&](int64_t y, int64_t x) { return in_block(background_, y, x); }, patches);
    });
    // Winograd rounds each place in a tile its own way.
    const int64_t period = is_constant_ && !run_.layer.is_transposed ? outputs : result_floats();
    for (int64_t at = 0; at < result_floats(); at += period) std::copy_n(result, period, plain_result_ + at);
  }

  void compute_tiles(int64_t begin, int64_t end, std::byte* scratch) const {
    if (begin == end) return;
    const float* results = compute(end - begin, scratch, [&](float* patches) {
      for (int64_t i = begin; i < end; ++i, patches += patch_floats()) {
        const Corner corner = corner_of(occupied_[i]);
        const auto pixel = [&](int64_t y, int64_t x) {
          return down.contains(y) && across.contains(x)
                     ? input_ + ((corner.image * down.input + y) * across.input + x) * inputs
                     : nullptr;
        };
        copy_patch(corner, pixel, patches);
      }
    });
    for (int64_t i = begin; i < end; ++i) place(occupied_[i], results + (i - begin) * result_floats());
  }

  // Writes a tile's occupied cells from its result, and the others from the plain one.
  void place(int64_t tile, const float* result) const {
    const Corner corner = corner_of(tile);
    const int64_t cell_lines = patch.axes[1].output / kSide;
    const int64_t cell_floats = patch.axes[2].output / kSide * outputs;
    const int64_t lines = std::min(kSide, down.output - corner.y) * cell_lines;
    const int64_t cells = std::min(kSide, across.output - corner.x);
    for (int64_t line = 0; line < lines; ++line) {
      const int64_t y = (corner.image * down.output + corner.y) * cell_lines + line;
      float* target = static_cast<float*>(run_.output) + (y * across.output + corner.x) * cell_floats;
      const uint32_t bits = cells_[tile] >> line / cell_lines * kSide;
      for (int64_t x = 0, end = 0; x < cells; x = end) {
        while (end < cells && (bits >> end & 1) == (bits >> x & 1)) ++end;
        std::copy_n(((bits >> x & 1) != 0 ? result : plain_result_) + (line * kSide + x) * cell_floats,
                    (end - x) * cell_floats, target + x * cell_floats);
      }
    }
  }

  const Method& method_;
  const LayerRun& run_;
  const float* input_;
  std::byte* scratch_;  // What the arrays below leave, for the threads.
  bool* differs_;       // For each input pixel.
  uint16_t* cells_;     // For each tile.
  int64_t* occupied_;
  float* plain_result_;
  const float* background_ = nullptr;  // A block of the input.
  bool is_constant_ = false;
  bool is_padding_ = false;
};

}  // namespace

bool suits_background(const Layer& layer) {
  constexpr int64_t kLongestPatch = 13;  // Pixels. Longer ones overlap too much to be worth copying.
  constexpr int64_t kFewestTiles = 16;
  for (const size_t axis : {1, 2}) {
    const WindowAxis& along = layer.window.axes[axis];
    const bool is_blocks = along.kernel == along.stride && along.stride <= kSide && along.dilation == 1 &&
                           along.pad == 0 && along.output == along.input * along.stride;
    if (along.input < kSide || (layer.is_transposed ? !is_blocks : along.reach(kSide) > kLongestPatch)) return false;
  }
  const Tiling tiling(layer);
  return layer.shape.group_inputs > 1 && tiling.rows * tiling.columns >= kFewestTiles;
}

int64_t background_scratch_bytes(const Machine& machine, const Method& method, const Layer& layer) {
  const Tiling tiling(layer);
  const int64_t tiles = tiling.rows * tiling.columns;
  return padded_bytes<bool>(layer.window.batch * tiling.down.input * tiling.across.input) +
         padded_bytes<uint16_t>(tiles) + padded_bytes<int64_t>(tiles) + padded_bytes<float>(tiling.result_floats()) +
         machine.threads->count() * tiling.thread_bytes(machine.cpu, method, layer);
}

bool run_around_background(const Method& method, const LayerRun& run) { return BackgroundRun(method, run).run(); }

}  // namespace pith::kernels
