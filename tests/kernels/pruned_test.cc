#include "kernels/pruned/method.h"
#include "tests/support/layers.h"
#include "tests/support/machines.h"

namespace pith::tests {
namespace {

using namespace kernels;

TEST_CASE("a pruned layer equals a plain dense loop") {
  for (int seed = 0; seed < rounds(150); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const int64_t size = random.among({1, 1, 3});
    FilterShape shape = {random.between(1, 140),
                         random.among({1, 3, 16, 45, 70, size == 1 ? 1100 : 130}),
                         1,
                         {1, size, size},
                         random.among({1, 2, 4})};
    Window window = random_window(random, shape, 2);
    if (size == 1 && seed % 2 == 0) {
      window = {};
      window.axes[2].input = window.axes[2].output = random.between(1, 150);
    }
    RandomLayer layer(random, shape, window);
    const double zeros = static_cast<double>(random.among({0, 50, 90, 98, 100})) / 100;
    const int64_t height = random.among({1, 2, 4, 8});  // Not always the kernel's own.
    for (int64_t first = 0; first < shape.outputs; first += height) {
      const bool is_empty_row = random.chance(0.1);
      for (int64_t input = 0; input < shape.depth(); ++input) {
        if (!is_empty_row && !random.chance(zeros)) continue;
        for (int64_t row = first; row < std::min(first + height, shape.outputs); ++row)
          layer.weights[row * shape.depth() + input] = 0;
      }
    }
    layer.shape.blocks = count_blocks(shape, layer.weights.data());
    check_on_every_machine(layer.by_plain_loop(),
                           [&](const Machine& machine) { return layer.run(machine, kPrunedMethod); });
  }
}

}  // namespace

}  // namespace pith::tests
