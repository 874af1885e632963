#include <algorithm>
#include <numeric>

#include "kernels/voxel/convolution.h"
#include "tests/support/layers.h"
#include "tests/support/machines.h"

namespace pith::tests {
namespace {

using namespace kernels;

// The active cells of a window's input or output grid, as a dense tensor numbers them.
struct Cells {
  Cells(const Window& window, bool of_outputs) : limits{window.batch} {
    for (size_t i = 0; i < 3; ++i) limits[i + 1] = of_outputs ? window.axes[i].output : window.axes[i].input;
  }

  [[nodiscard]] int64_t volume() const { return limits[0] * limits[1] * limits[2] * limits[3]; }

  void choose(Random& random, int64_t count) {
    active.resize(volume());
    std::iota(active.begin(), active.end(), 0);
    for (int64_t i = 0; i < volume(); ++i) std::swap(active[i], active[random.between(i, volume() - 1)]);
    active.resize(std::min(count, volume()));
  }

  [[nodiscard]] std::vector<int32_t> coordinates() const {
    std::vector<int32_t> rows(4 * active.size());
    for (size_t row = 0; row < active.size(); ++row) {
      for (int64_t column = 3, rest = active[row]; column >= 0; rest /= limits[column--])
        rows[4 * row + column] = static_cast<int32_t>(rest % limits[column]);
    }
    return rows;
  }

  Sites sorted(const KeyLayout& layout) {
    Sites sites;
    memory.emplace_back(sort_sites_bytes(std::ssize(active)) / 4);
    REQUIRE(sort_sites(layout, limits, coordinates().data(), std::ssize(active), memory.back().bytes(), sites).row ==
            -1);
    return sites;
  }

  std::array<int64_t, 4> limits;
  std::vector<int64_t> active;
  std::vector<Floats> memory;
};

// Those that a dense convolution of ones leaves above zero.
std::vector<int64_t> reached_cells(Random& random, const SiteWindow& window, const FilterShape& shape,
                                   const Cells& inputs) {
  RandomLayer ones(random, {1, 1, 1, shape.kernel}, window, window.transposed);
  std::ranges::fill(ones.weights, 1.0F);
  std::ranges::fill(ones.input, 0.0F);
  for (const int64_t cell : inputs.active) ones.input[cell] = 1;
  ones.bias[0] = 0;
  ones.has_residual = false;
  ones.activation = {};
  const std::vector<double> counts = ones.by_plain_loop();
  std::vector<int64_t> cells;
  for (int64_t cell = 0; cell < std::ssize(counts); ++cell) {
    if (counts[cell] > 0) cells.push_back(cell);
  }
  return cells;
}

Floats rows_of(const Floats& dense, const Cells& cells, int64_t channels) {
  Floats rows(std::ssize(cells.active) * channels);
  for (int64_t i = 0; i < std::ssize(rows); ++i) rows[i] = dense[cells.active[i / channels] * channels + i % channels];
  return rows;
}

TEST_CASE("sparse convolution equals a dense one, at the sites that it should have") {
  int quick_searches = 0;
  for (int seed = 0; seed < rounds(240); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const FilterShape shape = {
        random.among({1, 5, 16, 23, 64}),
        random.among({1, 4, 7, 18}),
        1,
        {random.between(1, 3), random.between(1, 3), seed % 2 == 0 && seed % 3 != 0 ? 3 : random.between(1, 4)}};
    SiteWindow window = {random_window(random, shape, 3), seed % 2 == 1};
    window.axes[2].output += seed % 5 == 0 ? 40 : 0;
    window.axes[2].input += seed % 5 == 0 ? 40 : 0;
    for (WindowAxis& axis : window.axes) {
      if (window.transposed) std::swap(axis.input, axis.output);
      if (seed % 6 != 2) continue;
      const int64_t cells = random.among({5, 6, 9});  // As in a backbone.
      const int64_t stride = random.between(1, 2);
      const int64_t pad = random.between(0, axis.kernel / 2);
      axis = {cells, (cells + 2 * pad - axis.kernel) / stride + 1, axis.kernel, stride, 1, pad};
    }
    const KeyLayout layout(window);
    quick_searches += searches_quickly(layout, window) ? 1 : 0;
    Cells inputs(window, false);
    Cells outputs(window, true);
    inputs.choose(random, random.among({0, 1, 9, inputs.volume() / 3, inputs.volume() / 2, inputs.volume()}));
    const Sites input_sites = inputs.sorted(layout);

    Sites output_sites = input_sites;
    if (seed % 4 < 2) {  // As in submanifold and inverse layers, the outputs are given.
      outputs.choose(random, outputs.volume() / 2 + 1);
      output_sites = outputs.sorted(layout);
    } else {
      outputs.active = reached_cells(random, window, shape, inputs);
      for (int axis = 0; axis < 3; ++axis) {
        const Floats& memory =
            outputs.memory.emplace_back(spread_sites_bytes(window, axis, std::ssize(output_sites.keys)) / 4);
        output_sites = spread_sites(layout, window, axis, output_sites, memory.bytes());
      }
      std::vector<int32_t> coordinates(4 * output_sites.keys.size());
      write_coordinates(layout, output_sites, coordinates.data());
      REQUIRE(coordinates == outputs.coordinates());
    }

    RandomLayer layer(random, shape, window, window.transposed);
    const Floats features = rows_of(layer.input, inputs, shape.group_inputs);
    const Floats residual = rows_of(layer.residual, outputs, shape.outputs);
    std::ranges::fill(layer.input, 0.0F);
    for (int64_t i = 0; i < std::ssize(features); ++i)
      layer.input[inputs.active[i / shape.group_inputs] * shape.group_inputs + i % shape.group_inputs] = features[i];
    const std::vector<double> dense = layer.by_plain_loop();
    std::vector<double> expected;
    for (const int64_t cell : outputs.active)
      expected.insert(expected.end(), &dense[cell * shape.outputs], &dense[cell * shape.outputs] + shape.outputs);

    check_on_every_machine(expected, [&](const Machine& machine) {
      const Floats map(neighbour_map_bytes(std::ssize(outputs.active), shape.taps()) / 4);
      const Floats packed(voxel_packed_floats(machine.cpu, shape));
      const Floats scratch(voxel_scratch_bytes(machine, shape) / 4);
      Floats output(std::ssize(expected));
      find_neighbours(machine, layout, window, input_sites, output_sites, map.bytes());
      pack_voxel_filter(machine.cpu, shape, layer.weights.data(), layer.bias.data(), packed.data());
      convolve_voxels({machine,
                       shape,
                       window,
                       packed.data(),
                       features.data(),
                       {layer.activation, layer.has_residual ? residual.data() : nullptr},
                       output.data(),
                       scratch.bytes()},
                      *reinterpret_cast<const NeighbourMap*>(map.data()));
      return output;
    });
  }
  CHECK(quick_searches >= rounds(240) / 6);
}

}  // namespace

}  // namespace pith::tests
