#include <cstring>

#include "kernels/integer/methods.h"
#include "kernels/layer/phases.h"
#include "kernels/pruned/method.h"
#include "kernels/voxel/neighbours.h"
#include "runtime/plan/methods.h"
#include "tests/support/layers.h"
#include "tests/support/machines.h"

namespace pith::tests {
namespace {

using namespace kernels;

Quantization random_quantization(Random& random, float scale) {
  Quantization quantization = {random.chance(0.5) ? Element::kInt8 : Element::kUint8, scale};
  quantization.zero_point = static_cast<int32_t>(random.between(0, 255)) - quantization.offset();
  return quantization;
}

double quantized_at(const Quantization& quantization, const void* data, int64_t i) {
  return quantization.type == Element::kInt8 ? static_cast<const int8_t*>(data)[i]
                                             : static_cast<const uint8_t*>(data)[i];
}

double nearest_quantized(const Quantization& quantization, double value) {
  return std::clamp<double>(std::nearbyint(value / quantization.scale) + quantization.zero_point,
                            -quantization.offset(), 255 - quantization.offset());
}

// Draws quantized values from `low` to `high`, counted from the middle of their type, and sets `values` to what they
// stand for.
Floats draw(Random& random, const Quantization& quantization, std::span<float> values, int low = -128, int high = 127) {
  Floats memory(std::ssize(values));
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    memory.bytes()[i] = static_cast<std::byte>(random.between(low, high) + 128 - quantization.offset());
    values[i] = static_cast<float>(quantized_at(quantization, memory.bytes(), i) - quantization.zero_point) *
                quantization.scale;
  }
  return memory;
}

const uint8_t* bytes_of(const Floats& memory) { return reinterpret_cast<const uint8_t*>(memory.bytes()); }

// Zeros most blocks of the weights, in both of their forms.
void prune(Random& random, const Quantization& own, RandomLayer& layer, const Floats& quantized) {
  FilterShape& shape = layer.shape;
  shape.block_rows = random.among({1, 2, 4});
  for (int64_t block = 0; block < divide_up(shape.outputs, shape.block_rows) * shape.depth(); ++block) {
    if (random.chance(0.2)) continue;
    const int64_t first = block / shape.depth() * shape.block_rows;
    for (int64_t row = first; row < std::min(shape.outputs, first + shape.block_rows); ++row) {
      layer.weights[row * shape.depth() + block % shape.depth()] = 0;
      quantized.bytes()[row * shape.depth() + block % shape.depth()] = static_cast<std::byte>(own.zero_point);
    }
  }
  shape.blocks = count_blocks(shape, layer.weights.data());
}

// Scales are powers of two, so the floats of the plain loop are exact. Returns whether the method supports the layer on
// some machine. An extreme layer has the largest inputs, and weights of one sign.
bool check_layer(Random& random, RandomLayer layer, const Method& method, bool is_extreme = false,
                 const NeighbourMap* map = nullptr) {
  const bool gives_sums = &method == &kIntegerGemmMethod || &method == &kIntegerTransposedMethod;
  const bool is_static = method.folds_quantization;
  const int64_t kind = is_extreme ? (gives_sums ? 0 : 1) : random.between(is_static ? 2 : gives_sums ? 0 : 1, 4);
  const Quantization to = kind == 0   ? Quantization{Element::kInt32}
                          : kind == 1 ? Quantization{}
                                      : random_quantization(random, 0x1p-5F);
  const bool is_plain = kind == 0 || is_extreme;
  const Quantization from = random_quantization(random, is_plain ? 1 : 0x1p-7F);
  Quantization own = random_quantization(random, is_plain ? 1 : 0x1p-9F);
  if (random.chance(0.6) || is_static) own.zero_point = 128 - own.offset();
  const int most = static_cast<int>(random.among({50, 64, 127, 127, 127}));
  const Floats input = draw(random, from, layer.input, is_extreme ? 127 : -128);
  const Floats quantized = draw(random, own, layer.weights, is_extreme ? most - 1 : most < 127 ? -most : -128, most);
  const bool is_pruned = &method == &kIntegerSparseMethod || &method == &kWidenedSparseMethod;
  if (is_pruned) prune(random, own, layer, quantized);
  layer.has_residual = false;
  if (is_plain || (is_static && !Epilogue{layer.activation}.is_just_bounds())) layer.activation = {};
  if (is_plain) std::ranges::fill(layer.bias, 0.0F);
  const int64_t depth = layer.shape.depth();
  const Weights weights = {
      layer.weights.data(),
      {own.type == Element::kInt8 ? NarrowType::kInt8 : NarrowType::kUint8, quantized.bytes(), depth, 1, depth,
       NumberList::all(own.scale), NumberList::all(static_cast<float>(own.zero_point))},
      layer.bias.data()};
  Layer integer = layer.layer();
  integer.input = from;
  integer.output = to;
  std::array<uint8_t, 256> table{};
  for (uint8_t& entry : table) entry = static_cast<uint8_t>(random.between(0, 255));
  if (to.is_quantized() && random.chance(0.4)) integer.table = table.data();
  integer.is_pruned = is_pruned;
  integer.allows_winograd = true;
  bool is_supported = false;

  const std::vector<double> exact = layer.by_plain_loop();
  // What is compared is each result's distance beyond its allowance: none for a sum, and half a step for a quantized
  // value.
  check_on_every_machine(std::vector<double>(exact.size()), [&](const Machine& machine) {
    Floats errors(std::ssize(exact));
    std::ranges::fill(errors, 0.0F);
    integer.facts = survey(machine.cpu, layer.shape, weights.narrow, weights.bias);
    if (is_pruned) integer.shape.steps = count_steps(machine.cpu, layer.shape, layer.weights.data());
    REQUIRE(integer.facts.is_sound(layer.shape));
    if (!method.supports(machine.cpu, integer)) return errors;
    is_supported = true;
    const Floats workspace(std::ssize(layer.weights));
    const Floats packed(method.packed_bytes(machine.cpu, integer) / 4);
    const Floats scratch(method.scratch_bytes(machine, integer) / 4);
    const Floats output(divide_up(std::ssize(exact) * element_size(to.type), 4));
    method.pack(machine.cpu, integer, weights, workspace.bytes(), packed.bytes());
    method.run({machine, integer, packed.bytes(), bytes_of(input), from, nullptr, output.data(), scratch.bytes(), map});
    CHECK((packed.slack_is_untouched() && scratch.slack_is_untouched() && output.slack_is_untouched()));
    CHECK((method.is_sound == nullptr || method.is_sound(machine.cpu, integer, packed.bytes())));
    for (int64_t i = 0; i < std::ssize(exact); ++i) {
      int32_t sum = 0;
      if (kind == 0) std::memcpy(&sum, &output[i], sizeof(sum));
      const auto is_near = [&](double shift) {
        const double nearest = nearest_quantized(to, exact[i] + shift);
        return quantized_at(to, output.bytes(), i) ==
               (integer.table != nullptr ? quantized_at(to, table.data(), std::lround(nearest) + to.offset())
                                         : nearest);
      };
      errors[i] = static_cast<float>(kind == 0                         ? sum - exact[i]
                                     : kind == 1                       ? output[i] - static_cast<float>(exact[i])
                                     : is_near(1e-5) || is_near(-1e-5) ? 0
                                                                       : 1);
    }
    return errors;
  });
  return is_supported;
}

// The tests of kernels that SSE2 lacks are skipped on such a CPU.
bool lacks_word_kernels() { return !has_word_kernels(detect_cpu()); }

Window row_of_pixels(int64_t count) {
  Window rows;
  rows.axes[2].input = rows.axes[2].output = count;
  return rows;
}

RandomLayer random_ungrouped_layer(Random& random, int64_t most_outputs) {
  const int rank = static_cast<int>(random.among({1, 2, 2, 3}));
  FilterShape shape = {random.between(1, most_outputs), random.among({3, 8, 17, 32, 75})};
  std::fill(shape.kernel.end() - rank, shape.kernel.end(), random.among({1, 1, 2, 3}));
  Window window = random_window(random, shape, rank, 20);
  for (WindowAxis& axis : window.axes) {
    if (shape.taps() == 1 && shape.outputs % 4 != 0) axis = {axis.output, axis.output};
  }
  return {random, shape, window};
}

FilterShape random_filter_shape(Random& random, int rank) {
  FilterShape shape = {random.between(1, 70), random.among({1, 3, 8, 17, 70}), random.among({1, 1, 2})};
  shape.outputs *= shape.groups;
  for (int i = 3 - rank; i < 3; ++i) shape.kernel[i] = random.between(1, 3);
  return shape;
}

TEST_CASE("integer layers equal a plain loop") {
  for (int seed = 0; seed < rounds(120); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const int rank = 1 + seed % 3;
    const FilterShape shape = random_filter_shape(random, rank);
    const bool transposes = seed % 4 == 3;
    Window window = random_window(random, shape, rank, transposes ? 6 : 20);
    for (WindowAxis& axis : window.axes) {
      if (transposes) std::swap(axis.input, axis.output);
      if (seed % 4 == 0 && shape.taps() == 1) axis = {axis.output, axis.output};
    }
    if (transposes && !reaches_every_output(window)) continue;
    check_layer(random, RandomLayer(random, shape, window, transposes),
                transposes ? kIntegerTransposedMethod : kIntegerGemmMethod);
  }
}

// Every height of a tile, and depths and widths on both sides of each that a microkernel takes at once.
void check_tiles(const Method& method) {
  for (int seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const FilterShape shape = {random.among({1, 7, 8, 15, 16, 19, 33}), seed < 34 ? seed + 1 : random.between(60, 90)};
    CHECK(check_layer(random, RandomLayer(random, shape, row_of_pixels(1 + seed % 9)), method));
  }
}

TEST_CASE("int8 microkernels equal a plain loop at every edge of a tile" * doctest::test_suite("cores")) {
  check_tiles(kIntegerGemmMethod);
#if !PITH_X86
  check_tiles(kRequantizingMethod);
#endif
}

#if !PITH_X86

TEST_CASE("statically quantized convolutions equal a plain loop") {
  for (int seed = 0; seed < rounds(240); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const int rank = 1 + seed % 3;
    const FilterShape shape = random_filter_shape(random, rank);
    CHECK(check_layer(random, RandomLayer(random, shape, random_window(random, shape, rank, 12)), kRequantizingMethod));
  }
}

// One pixel of 64 equal inputs, and outputs whose weights are all alike, on the method that the planner picks.
struct FlatLayer {
  struct Output {
    int8_t weight;
    float scale;
    float bias;
  };

  const Method* method = nullptr;
  std::vector<int> results;

  FlatLayer(const Cpu& cpu, int8_t x, const std::vector<Output>& outputs, bool is_static = true) {
    constexpr int64_t kDepth = 64;
    const Quantization from = {Element::kInt8, 0x1p-7F};
    const int64_t count = std::ssize(outputs);
    const Floats input(kDepth);
    const Floats values(count * kDepth);
    const Floats scales(count);
    const Floats biases(count);
    std::memset(input.bytes(), x, kDepth);
    for (int64_t i = 0; i < count; ++i) {
      std::memset(values.bytes() + i * kDepth, outputs[i].weight, kDepth);
      scales[i] = outputs[i].scale;
      biases[i] = outputs[i].bias;
    }
    const Weights weights = {
        nullptr,
        {NarrowType::kInt8, values.bytes(), kDepth, 1, kDepth, NumberList::of_floats(scales.data())},
        biases.data()};
    Layer layer = {.shape = {count, kDepth}, .output = {Element::kInt8, 0x1p-4F}};
    if (is_static) layer.input = from;
    layer.facts = survey(cpu, layer.shape, weights.narrow, weights.bias);
    const Method* candidates[] = {&kIntegerGemmMethod, &kRequantizingMethod};
    method = runtime::cheapest(candidates, cpu, layer);
    Threads alone;
    const Machine machine = {cpu, &alone};
    const Floats packed(method->packed_bytes(cpu, layer) / 4);
    const Floats scratch(method->scratch_bytes(machine, layer) / 4);
    const Floats output(count);
    method->pack(cpu, layer, weights, nullptr, packed.bytes());
    method->run({machine, layer, packed.bytes(), input.bytes(), from, nullptr, output.data(), scratch.bytes()});
    for (int64_t i = 0; i < count; ++i)
      results.push_back(static_cast<int>(quantized_at(layer.output, output.bytes(), i)));
  }
};

TEST_CASE("the requantizing kernels are taken only where they are right" * doctest::test_suite("cores")) {
  for (const Cpu& cpu : cpus_to_test()) {
    const auto check = [](const FlatLayer& layer, const Method& method, const std::vector<int>& expected) {
      CHECK(layer.method == &method);
      CHECK(layer.results == expected);
    };
    // Two products of -128 would overflow 16 bits. 64 * -1 * -1/16 is 4, which is 64 steps.
    check({cpu, -128, {{-128, 0x1p-11F, 0}, {64, 0x1p-11F, 1}}}, kRequantizingMethod, {64, -16});
    check({cpu, -128, {{-128, 0x1p-11F, 0}}, false}, kIntegerGemmMethod, {64});
    // Dead channels keep their bias, which is far beyond int32 in the unit of their sums.
    check({cpu, 64, {{0, 1e-20F, 2.5F}, {0, 1, -3}, {0, 1, 1e9F}}}, kRequantizingMethod, {40, -48, 127});
    check({cpu, 64, {{127, 1e-20F, 2.5F}}}, kIntegerGemmMethod, {40});
    // Here a sum's unit is two steps, so an integer bias could not give one.
    check({cpu, 0, {{1, 16, 0x1p-4F}}}, kIntegerGemmMethod, {1});
  }
}

TEST_CASE("each kind of Arm core gets the integer method that suits it") {
  const auto chosen = [](const Cpu& cpu, const FilterShape& shape, int64_t size) {
    Layer layer = {.shape = shape, .output = {Element::kUint8}, .allows_winograd = true, .input = {Element::kUint8}};
    layer.facts = {.is_known = 1, .largest = 127, .heaviest_output = 9000, .largest_scale = 0.001F};
    layer.window.axes[1] = layer.window.axes[2] = {size, size, shape.kernel[2], 1, 1, shape.kernel[2] / 2};
    return runtime::cheapest(runtime::integer_methods(), cpu, layer);
  };
  for (int kind = 0; kind < kCoreKinds; ++kind) {
    CAPTURE(kind);
    const Cpu cpu = {.core = static_cast<Core>(kind)};
    CHECK(chosen(cpu, {96, 16}, 112) == &kRequantizingMethod);
    CHECK(chosen(cpu, {24, 144}, 56) == &kRequantizingMethod);
    CHECK(chosen(cpu, {96, 1, 96, {1, 3, 3}}, 28) == &kIntegerDepthwiseMethod);
  }
  const FilterShape wide = {64, 64, 1, {1, 3, 3}};
  CHECK(chosen({.core = Core::kCortexA53}, wide, 56) == &kIntegerWinograd4Method);
  CHECK(chosen({.core = Core::kCortexA55, .has_dot_product = true}, wide, 56) == &kRequantizingMethod);
  CHECK(chosen({.core = Core::kCortexA76, .has_dot_product = true}, wide, 56) == &kRequantizingMethod);
}

#endif

TEST_CASE("integer sums do not saturate, even with the largest quantized values") {
  for (int seed = 0; seed < 16; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const Window rows = row_of_pixels(random.among({1, 9, 23}));
    check_layer(random, RandomLayer(random, {35, 2051}, rows), kClippedMethod, true);
    CHECK(check_layer(random, RandomLayer(random, {35, 2051}, rows), kIntegerSparseMethod, true) !=
          lacks_word_kernels());
    check_layer(random, RandomLayer(random, {35, 2051}, rows), kIntegerGemmMethod, true);
    check_layer(random, RandomLayer(random, {35, 301}, rows), kIntegerGemmMethod);
  }
}

TEST_CASE("clipped weights and their remainders equal a plain loop") {
  int checked = 0;
  for (int seed = 0; seed < rounds(80); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    checked += check_layer(random, random_ungrouped_layer(random, 70), kClippedMethod) ? 1 : 0;
  }
  CHECK(checked == (detect_cpu().isa != Isa::kBaseline ? rounds(80) : 0));
}

TEST_CASE("only the weights that could saturate leave remainders") {
  Cpu cpu = detect_cpu();
  cpu.has_dot_product = false;
  if (cpu.isa == Isa::kBaseline) return;
  // A pair at the limit, one of opposite signs and two beyond it; then pairs that are too much only together.
  const int8_t values[16 + kSlack] = {127, 1, 127, -128, 65, 64, -128, -1, 40, 40, 0, 0, 40, 9, 0, 0};
  const WeightFacts facts =
      survey(cpu, {1, 16}, {NarrowType::kInt8, reinterpret_cast<const std::byte*>(values), 16, 1, 16});
  CHECK(facts.remainders == std::array<int64_t, 2>{1, 3});
  CHECK(facts.largest == 128);
  CHECK(facts.heaviest_output == 513);
  CHECK(facts.has_seven_bits == 0);
}

TEST_CASE("pruned layers, and those that run in float, equal a plain loop on quantized values") {
  for (int seed = 0; seed < rounds(100); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const Method* methods[] = {&kIntegerSparseMethod, &kWidenedSparseMethod, &kWidenedGemmMethod};
    CHECK(check_layer(random, random_ungrouped_layer(random, 70), *methods[std::max(0, seed % 5 - 2)]) ==
          (seed % 5 > 2 || !lacks_word_kernels()));
  }
}

TEST_CASE("integer layers on voxels equal a plain loop") {
  constexpr int64_t kBlock = NeighbourMap::kBlock;
  for (int seed = 0; seed < rounds(30); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const FilterShape shape = {
        random.among({1, 16, 23, 64}), random.among({1, 4, 7, 16, 37}), 1, {1, 1, random.between(1, 5)}};
    Window line = random_window(random, shape, 1, 700);
    line.batch = 1;
    const WindowAxis& axis = line.axes[2];
    const int64_t blocks = divide_up(axis.output, kBlock);
    std::vector<uint32_t> rows(blocks * kBlock);
    std::vector<uint32_t> counts(blocks * axis.kernel);
    std::vector<NeighbourMap::Pair> pairs(counts.size() * kBlock);
    for (int64_t i = 0; i < axis.output; ++i) {
      rows[i] = static_cast<uint32_t>(axis.output - 1 - i);
      for (int64_t tap = 0, list = i / kBlock * axis.kernel; tap < axis.kernel; ++tap, ++list) {
        const int64_t input = axis.position(rows[i], tap);
        if (axis.contains(input))
          pairs[list * kBlock + counts[list]++] = {static_cast<uint32_t>(input << 8 | i % kBlock)};
      }
    }
    const NeighbourMap map = {axis.input, axis.output, axis.kernel, rows.data(), counts.data(), pairs.data()};
    CHECK(check_layer(random, RandomLayer(random, shape, line), kIntegerVoxelMethod, false, &map));
  }
}

TEST_CASE("depthwise layers on quantized values equal a plain loop") {
  int direct = 0;
  for (int seed = 0; seed < rounds(200); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const int rank = static_cast<int>(random.among({1, 2, 2, 2, 3}));
    const int64_t channels = random.among({2, 9, 16, 24, 32, 70, 150});
    FilterShape shape = {channels, 1, channels};
    for (int i = 3 - rank; i < 3; ++i) shape.kernel[i] = random.among({1, 1, 2, 3, 3, 5});
    const Window window = random_window(random, shape, rank, rank == 1 ? 400 : 40);
    if (seed % 5 == 4) {
      CHECK(check_layer(random, RandomLayer(random, shape, window), kWidenedDepthwiseMethod));
    } else {
      direct += check_layer(random, RandomLayer(random, shape, window), kIntegerDepthwiseMethod) ? 1 : 0;
    }
  }
  CHECK((direct >= rounds(200) / 5 || lacks_word_kernels()));
}

TEST_CASE("square depthwise kernels on quantized values equal a plain loop, over several patches") {
  int direct = 0;
  for (int seed = 0; seed < 24; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const int64_t side = seed % 2 == 0 ? 3 : 5;
    const int64_t stride = 1 + seed / 2 % 2;
    const int64_t channels = random.among({8, 19, 32});
    Window window;
    for (size_t i = 1; i < 3; ++i) {
      const int64_t size = seed < 4 ? 41 : random.between(1, 12);
      window.axes[i] = {size, divide_up(size, stride), side, stride, 1, side / 2};
    }
    direct += check_layer(random, RandomLayer(random, {channels, 1, channels, {1, side, side}}, window),
                          kIntegerDepthwiseMethod)
                  ? 1
                  : 0;
  }
  CHECK((direct >= 8 || lacks_word_kernels()));
}

RandomLayer random_winograd_layer(Random& random, int64_t outputs, int64_t inputs, int64_t widest) {
  Window window = {random.between(1, 2)};
  for (size_t i = 1; i < 3; ++i) {
    const int64_t size = random.between(1, widest);
    window.axes[i] = {size + random.between(0, 2), size, 3, 1, 1, random.between(0, 2)};
  }
  return {random, {outputs, inputs, 1, {1, 3, 3}}, window};
}

TEST_CASE("Winograd's integer sums equal a plain loop") {
  if (lacks_word_kernels()) return;
  int checked = 0;
  for (int seed = 0; seed < rounds(60); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    checked +=
        check_layer(random, random_winograd_layer(random, random.between(1, 70), random.among({1, 3, 16, 41}), 26),
                    seed % 2 == 0 ? kIntegerWinograd4Method : kIntegerWinograd2Method)
            ? 1
            : 0;
  }
  CHECK(checked >= rounds(60) * 2 / 3);
}

TEST_CASE("Winograd's integer sums are exact up to their limit, and not used beyond it") {
  if (lacks_word_kernels()) return;
  int taken = 0;
  for (int seed = 0; seed < 24; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    taken +=
        check_layer(random, random_winograd_layer(random, 3, 115 + 10 * (seed % 4), 6), kIntegerWinograd4Method, true)
            ? 1
            : 0;
    CHECK(check_layer(random, random_winograd_layer(random, 3, 900, 4), kIntegerWinograd2Method, true));
  }
  CHECK((taken > 0 && taken < 24));
}

TEST_CASE("the planner picks the integer method that suits the layer and the CPU" * doctest::skip(!PITH_X86)) {
  const auto chosen = [](bool has_vnni, const FilterShape& shape, int64_t size, int64_t remainders = 0) {
    Layer layer = {.shape = shape, .output = {Element::kInt8}, .allows_winograd = true, .is_pruned = shape.blocks > 0};
    layer.facts = {.is_known = 1, .largest = 127, .heaviest_output = 9000, .remainders = {remainders, 3 * remainders}};
    layer.window.axes[1] = layer.window.axes[2] = {size, size, shape.kernel[2], 1, 1, shape.kernel[2] / 2};
    const Cpu cpu = {.isa = Isa::kAvx2, .has_dot_product = has_vnni, .l2_bytes = int64_t{512} * 1024};
    return runtime::cheapest(runtime::integer_methods(), cpu, layer);
  };
  CHECK(chosen(false, {256, 256}, 28, 300) == &kClippedMethod);
  CHECK(chosen(true, {256, 256}, 28) == &kIntegerGemmMethod);
  CHECK(chosen(false, {256, 256}, 28, 8000) == &kIntegerGemmMethod);
  CHECK(chosen(false, {64, 64, 1, {1, 3, 3}}, 56) == &kIntegerWinograd4Method);
  CHECK(chosen(false, {512, 512, 1, {1, 3, 3}}, 7) == &kIntegerWinograd2Method);
  CHECK(chosen(false, {96, 1, 96, {1, 3, 3}}, 28) == &kIntegerDepthwiseMethod);
  CHECK(chosen(false, {256, 256, 1, {1, 1, 1}, 4, 1600}, 28) == &kIntegerSparseMethod);
  CHECK(chosen(false, {128, 8, 16, {1, 3, 3}}, 28) == &kWidenedGemmMethod);
}

TEST_CASE("quantizing rounds halves to even and clips, whatever the zero") {
  for (int seed = 0; seed < 8; ++seed) {
    Random random(seed);
    const Quantization to = random_quantization(random, 0.5F);
    const Floats values(1237);
    std::vector<double> expected;
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      values[i] = i % 100 == 0 ? (i % 200 == 0 ? HUGE_VALF : -3e30F) : static_cast<float>(i - 600) / 4;
      expected.push_back(nearest_quantized(to, values[i]));
    }
    check_on_every_machine(expected, [&](const Machine& machine) {
      std::vector<uint8_t> quantized(values.size());
      quantize(machine.cpu, to, std::ssize(values), values.data(), quantized.data());
      Floats result(std::ssize(values));
      for (int64_t i = 0; i < std::ssize(values); ++i)
        result[i] = static_cast<float>(quantized_at(to, quantized.data(), i));
      return result;
    });
  }
}

}  // namespace

}  // namespace pith::tests
