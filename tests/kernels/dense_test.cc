#include "kernels/dense/matmul.h"
#include "kernels/dense/pool.h"
#include "kernels/xnnpack/microkernels.h"
#include "tests/support/layers.h"
#include "tests/support/machines.h"

namespace pith::tests {
namespace {

using namespace kernels;

FilterShape random_shape(Random& random, int rank) {
  FilterShape shape = {random.between(1, 40), random.among({1, 3, 8, 17, 70}), random.among({1, 1, 2, 3})};
  shape.outputs *= shape.groups;
  for (int i = 3 - rank; i < 3; ++i) shape.kernel[i] = random.between(1, 3);
  return shape;
}

void check_method(const RandomLayer& layer, const Method& method) {
  check_on_every_machine(layer.by_plain_loop(), [&](const Machine& machine) { return layer.run(machine, method); });
}

TEST_CASE("convolution on GEMM equals a plain loop") {
  for (int seed = 0; seed < rounds(80); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const int rank = 1 + seed % 3;
    const FilterShape shape = random_shape(random, rank);
    check_method(RandomLayer(random, shape, random_window(random, shape, rank, rank == 1 ? 60 : 26)), kGemmMethod);
  }
}

TEST_CASE("a fully connected layer equals a plain loop, even with no inputs") {
  for (int seed = 0; seed < rounds(30); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const FilterShape shape = {random.between(1, 100), seed == 0 ? 0 : random.between(1, 150)};
    Window rows;
    rows.axes[2].input = rows.axes[2].output = random.among({1, 2, 7, 13, 230});
    check_method(RandomLayer(random, shape, rows), kGemmMethod);
  }
}

TEST_CASE("convolution with large weights, far taps or long lines equals a plain loop") {
  for (int seed = 0; seed < rounds(24); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const int64_t side = random.among({1, 3});
    const FilterShape shape = {
        random.between(60, 130), seed % 3 == 0 ? 1300 / (side * side) : random.between(1, 14), 1, {1, side, side}};
    const int64_t dilation = random.among({1, 1, 7});
    const int64_t width = random.between(8, 50);
    Window window;
    window.axes[1] = {3, 3, side, 1, dilation, side / 2 * dilation};
    window.axes[2] = {width, width, side, 1, dilation, side / 2 * dilation};
    check_method(RandomLayer(random, shape, window), kGemmMethod);
  }
}

TEST_CASE("float microkernels equal a plain loop at every edge of a tile" * doctest::test_suite("cores")) {
  for (int seed = 0; seed < 52; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const int64_t taps = random.between(1, 3);
    Window window;
    window.axes[2] = {1 + seed % 13, 1 + seed % 13, taps, 1, 2, taps - 1};
    const FilterShape shape = {random.among({1, 7, 8, 14, 19}), random.between(1, 19), 1, {1, 1, taps}};
    RandomLayer layer(random, shape, window);
    if (seed % 4 == 0) layer.input[0] = NAN;
    check_method(layer, kGemmMethod);
  }
}

TEST_CASE("a layer's clamp to a denormal holds") {
  constexpr float kGuard = 1e-40F;
  Random random(0);
  Window window;
  window.axes[2].input = window.axes[2].output = 9;
  RandomLayer layer(random, {11, 5}, window);
  layer.has_residual = false;
  layer.activation = {UnaryKind::kClamp, kGuard, HUGE_VALF};
  Threads one;
  const Floats output = layer.run({detect_cpu(), &one}, kGemmMethod);
  CHECK(*std::min_element(output.begin(), output.end()) == kGuard);
}

TEST_CASE("with AVX2, a tap that sees only padding is passed over") {
  for (const Isa isa : {Isa::kAvx2, Isa::kAvx512}) {
    if (detect_cpu(isa).isa != isa) continue;
    const Microkernels family(detect_cpu(isa), 32, 2);
    const int64_t rows = family.rows();
    const int64_t columns = family.columns();
    // The biases, the weights of the first tap, and those of the second. NaN would show that the first were read.
    const Floats panel(3 * columns);
    std::fill_n(panel.begin(), columns, 1.0F);
    std::fill_n(panel.begin() + 2 * columns, columns, 3.0F);
    const float zero = 0;
    const float two = 2;
    std::vector<const float*> table(rows, &zero);
    table.resize(2 * rows, &two);
    const Floats output(rows * columns);
    GemmTile tile = {{table.data(), 2, 1, &zero}, rows, columns, panel.data(), output.data(), columns, {}};
    Prefetch none;
    family.multiply(tile, 1, 0, none);
    check_close(output, std::vector<double>(output.size(), 7));
  }
}

TEST_CASE("with AVX2, a first layer of one panel takes a run of tiles in each call") {
  for (const int64_t outputs : {8, 16, 24, 32, 64}) {
    CAPTURE(outputs);
    Random random(outputs);
    Window window;
    window.axes[1] = {5, 3, 3, 2, 1, 1};
    window.axes[2] = {131, 66, 3, 2, 1, 1};
    check_method(RandomLayer(random, {outputs, 3, 1, {1, 3, 3}}, window), kGemmMethod);
    for (const Cpu& cpu : cpus_to_test()) {
      const Microkernels family(cpu, outputs, 27);
      CHECK(family.walks_down({.rows = family.rows(), .outputs = family.columns()}) ==
            (PITH_X86 && cpu.isa != Isa::kBaseline));
    }
  }
}

TEST_CASE("convolution with very few outputs equals a plain loop") {
  for (int seed = 0; seed < rounds(30); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const int rank = 1 + seed % 3;
    const FilterShape drawn = random_shape(random, rank);
    const FilterShape shape = {random.between(1, 3), drawn.group_inputs, 1, drawn.kernel};
    const RandomLayer layer(random, shape, random_window(random, shape, rank, 26));
    check_method(layer, kGemmMethod);
    check_method(layer, kFewOutputsMethod);
  }
}

TEST_CASE("depthwise convolution equals a plain loop") {
  for (int seed = 0; seed < rounds(80); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const int rank = static_cast<int>(random.among({1, 2, 2, 2, 3}));
    const int64_t channels = random.between(2, 70);
    FilterShape shape = {channels, 1, channels};
    std::fill(shape.kernel.end() - rank, shape.kernel.end(), random.among({2, 3, 3, 5, 7}));
    check_method(RandomLayer(random, shape, random_window(random, shape, rank, 19)), kDepthwiseMethod);
  }
}

TEST_CASE("3x3 and 5x5 depthwise convolution equals a plain loop, however it is padded") {
  for (int seed = 0; seed < rounds(160); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const int64_t channels = random.between(2, 70);
    const int64_t side = seed % 2 == 0 ? 3 : 5;
    Window window = {random.between(1, 2)};
    for (WindowAxis& axis : std::span(window.axes).subspan(1))
      axis = {random.between(1, 14), random.between(1, 9), side, 1 + seed / 2 % 2, 1, random.between(-1, side)};
    check_method(RandomLayer(random, {channels, 1, channels, {1, side, side}}, window), kDepthwiseMethod);
  }
}

TEST_CASE("7x7 depthwise convolution equals a plain loop, on lines of several tiles") {
  for (int seed = 0; seed < rounds(20); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const int64_t channels = random.between(2, 70);
    Window window = {random.between(1, 2)};
    for (WindowAxis& axis : std::span(window.axes).subspan(1))
      axis = {random.between(1, 30), random.between(1, 24), 7, 1, 1, random.between(-1, 7)};
    check_method(RandomLayer(random, {channels, 1, channels, {1, 7, 7}}, window), kDepthwiseMethod);
  }
}

TEST_CASE("Winograd equals a plain loop") {
  for (int seed = 0; seed < rounds(40); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const FilterShape shape = {random.between(1, 50), random.among({1, 8, 19, 64}), 1, {1, 3, 3}};
    Window window = {random.between(1, 2)};
    for (const size_t i : {1, 2}) {
      const int64_t output = random.between(1, seed % 4 == 0 ? 40 : 11);
      const int64_t pad = random.between(0, 2);
      window.axes[i] = {std::max<int64_t>(1, output + 2 - pad - random.between(0, 2)), output, 3, 1, 1, pad};
    }
    const RandomLayer layer(random, shape, window);
    check_method(layer, kWinograd2Method);
    check_method(layer, kWinograd4Method);
  }
}

TEST_CASE("1-D Winograd equals a plain loop") {
  for (int seed = 0; seed < rounds(80); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const FilterShape shape = {random.between(1, 70), random.among({1, 8, 19, 64}), 1, {1, 1, 3 + seed % 12}};
    Window window = random_window(random, shape, 1 + seed % 3, 5);
    const int64_t output = random.between(1, seed % 4 == 0 ? 400 : 20);
    WindowAxis& axis = window.axes[2] = {1, output, shape.kernel[2], 1, random.among({1, 1, 2, 5, 30})};
    axis.pad = random.between(-1, axis.reach(1));
    axis.input = std::max<int64_t>(1, axis.reach(output) - axis.pad - random.between(-1, axis.reach(1)));
    check_method(RandomLayer(random, shape, window), kWinograd1dMethod);
  }
}

TEST_CASE("a filter of eight outputs is not padded to a longer vector") {
  Random random(1);
  const FilterShape shape = {8, 5, 1, {1, 3, 3}};
  const RandomLayer layer(random, shape, random_window(random, shape, 2));
  CHECK(kGemmMethod.packed_bytes(detect_cpu(), layer.layer()) ==
        kGemmMethod.packed_bytes(detect_cpu(Isa::kAvx2), layer.layer()));
  check_method(layer, kGemmMethod);
}

TEST_CASE("transposed convolution equals a plain loop") {
  for (int seed = 0; seed < rounds(60); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const int rank = 1 + seed % 3;
    const FilterShape shape = random_shape(random, rank);
    Window window = random_window(random, shape, rank, 6);
    if (seed % 2 == 0) {  // Long lines are written in place.
      window.axes[2].input += 24 * window.axes[2].stride;
      window.axes[2].output += 24;
    }
    for (WindowAxis& axis : window.axes) std::swap(axis.input, axis.output);
    check_method(RandomLayer(random, shape, window, true), kTransposedMethod);
  }
}

TEST_CASE("layers pass NaN and infinity through their clamp") {
  Random random(1);
  Window rows;
  rows.axes[2].input = rows.axes[2].output = 9;
  for (const FilterShape& shape : {FilterShape{19, 5}, FilterShape{5, 1, 5}}) {
    RandomLayer layer(random, shape, rows);
    layer.activation = {UnaryKind::kClamp, 0, HUGE_VALF};
    layer.has_residual = false;
    layer.input[7] = NAN;
    layer.input[21] = HUGE_VALF;
    check_method(layer, shape.is_depthwise() ? kDepthwiseMethod : kGemmMethod);
  }
}

TEST_CASE("matrix products equal a plain loop") {
  for (int seed = 0; seed < rounds(40); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const int64_t rows = random.between(1, seed % 4 < 2 ? 3 : 20);
    const int64_t depth = random.between(0, 60);
    const int64_t columns = random.between(1, 90);
    const bool transposed = seed % 2 == 0;
    MatMul product = {Element::kFloat32, rows, depth, columns, transposed, transposed ? depth : columns, {}};
    product.batches.add_outer(2, {rows * depth, depth * columns, rows * columns});
    const Floats a = random.floats(2 * rows * depth);
    const Floats b = random.floats(2 * depth * columns);
    std::vector<double> expected(2 * rows * columns);
    for (int64_t i = 0; i < std::ssize(expected); ++i) {
      const float* matrix = &b[i / (rows * columns) * depth * columns];
      for (int64_t k = 0; k < depth; ++k)
        expected[i] += double{a[i / columns * depth + k]} *
                       matrix[transposed ? i % columns * depth + k : k * columns + i % columns];
    }
    check_on_every_machine(expected, [&](const Machine& machine) {
      Floats output(std::ssize(expected));
      matmul(machine, product, a.data(), b.data(), output.data(),
             Floats(matmul_scratch_bytes(machine, product) / 4).bytes());
      return output;
    });
  }
}

TEST_CASE("sum pooling equals a depthwise convolution with ones") {
  for (int seed = 0; seed < rounds(30); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const int rank = 1 + seed % 3;
    FilterShape shape = random_shape(random, rank);
    shape = {shape.outputs, 1, shape.outputs, shape.kernel};
    RandomLayer layer(random, shape, random_window(random, shape, rank));
    std::ranges::fill(layer.weights, 1.0F);
    std::ranges::fill(layer.bias, 0.0F);
    layer.has_residual = false;
    layer.activation = {};
    check_on_every_machine(layer.by_plain_loop(), [&](const Machine& machine) {
      Floats output(std::ssize(layer.residual));
      pool(machine, {PoolKind::kSum, shape.outputs, layer.window, {}}, layer.input.data(), output.data());
      return output;
    });
  }
}

TEST_CASE("max pooling ignores padding, and keeps NaN") {
  Window window;
  window.axes[2] = {.input = 5, .output = 3, .kernel = 3, .stride = 2, .dilation = 1, .pad = 1};
  const Floats input(5);
  std::ranges::copy(std::array{-3.0F, -2.0F, -5.0F, -4.0F, NAN}, input.begin());
  check_on_every_machine(std::vector<double>{-2, -2, NAN}, [&](const Machine& machine) {
    Floats output(3);
    pool(machine, {PoolKind::kMax, 1, window, {}}, input.data(), output.data());
    return output;
  });
}

}  // namespace

}  // namespace pith::tests
