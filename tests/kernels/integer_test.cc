#include <cstring>

#include "kernels/integer/methods.h"
#include "kernels/layer/phases.h"
#include "kernels/pruned/method.h"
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

// Scales are powers of two, so the floats of the plain loop are exact.
void check_layer(Random& random, RandomLayer layer, const Method& method, bool is_extreme = false) {
  const int64_t kind = is_extreme ? 0 : random.between(method.reads_narrow ? 0 : 1, 3);
  const Quantization to = kind == 0   ? Quantization{Element::kInt32}
                          : kind == 1 ? Quantization{}
                                      : random_quantization(random, 0x1p-5F);
  const Quantization from = random_quantization(random, kind == 0 ? 1 : 0x1p-7F);
  Quantization own = random_quantization(random, kind == 0 ? 1 : 0x1p-9F);
  if (random.chance(0.6)) own.zero_point = 128 - own.offset();
  const int most = random.chance(0.3) ? 64 : 127;
  const Floats input = draw(random, from, layer.input, is_extreme ? 127 : -128);
  const Floats quantized = draw(random, own, layer.weights, is_extreme ? most : most == 64 ? -64 : -128, most);
  layer.has_residual = false;
  if (kind == 0) layer.activation = {};
  if (kind == 0) std::ranges::fill(layer.bias, 0.0F);
  const int64_t depth = layer.shape.depth();
  const Weights weights = {
      layer.weights.data(),
      {own.type == Element::kInt8 ? NarrowType::kInt8 : NarrowType::kUint8, quantized.bytes(), depth, 1, depth,
       NumberList::all(own.scale), NumberList::all(static_cast<float>(own.zero_point))},
      layer.bias.data()};
  Layer integer = layer.layer();
  integer.output = to;
  std::array<uint8_t, 256> table{};
  for (uint8_t& entry : table) entry = static_cast<uint8_t>(random.between(0, 255));
  if (to.is_quantized() && random.chance(0.4)) integer.table = table.data();
  integer.has_seven_bit_weights = have_seven_bits(layer.shape, weights.narrow);
  integer.shape.blocks = count_blocks(layer.shape, layer.weights.data());

  const std::vector<double> exact = layer.by_plain_loop();
  // What is compared is each result's distance beyond its allowance: none for a sum, and half a step for a quantized
  // value.
  check_on_every_machine(std::vector<double>(exact.size()), [&](const Machine& machine) {
    const Floats workspace(std::ssize(layer.weights));
    const Floats packed(method.packed_bytes(machine.cpu, integer) / 4);
    const Floats scratch(method.scratch_bytes(machine, integer) / 4);
    const Floats output(divide_up(std::ssize(exact) * element_size(to.type), 4));
    method.pack(machine.cpu, integer, weights, workspace.bytes(), packed.bytes());
    method.run({machine, integer, packed.bytes(), bytes_of(input), from, nullptr, output.data(), scratch.bytes()});
    CHECK((scratch.slack_is_untouched() && output.slack_is_untouched()));
    Floats errors(std::ssize(exact));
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
                                     : kind == 1                       ? output[i] - exact[i]
                                     : is_near(1e-5) || is_near(-1e-5) ? 0
                                                                       : 1);
    }
    return errors;
  });
}

TEST_CASE("integer layers equal a plain loop") {
  for (int seed = 0; seed < rounds(120); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const int rank = 1 + seed % 3;
    FilterShape shape = {random.between(1, 70), random.among({1, 3, 8, 17, 70}), random.among({1, 1, 2})};
    shape.outputs *= shape.groups;
    for (int i = 3 - rank; i < 3; ++i) shape.kernel[i] = random.between(1, 3);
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

TEST_CASE("integer sums do not saturate, even with the largest quantized values") {
  for (int seed = 0; seed < 16; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    Window rows;
    rows.axes[2].input = rows.axes[2].output = random.among({1, 9, 23});
    check_layer(random, RandomLayer(random, {35, 2051}, rows), kIntegerGemmMethod, true);
    check_layer(random, RandomLayer(random, {35, 301}, rows), kIntegerGemmMethod);
  }
}

TEST_CASE("depthwise and pruned layers on quantized values equal a plain loop") {
  for (int seed = 0; seed < rounds(60); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const int rank = static_cast<int>(random.among({1, 2, 2, 2, 3}));
    const int64_t channels = random.between(2, 70);
    FilterShape shape = seed % 3 == 0 ? FilterShape{channels, 9} : FilterShape{channels, 1, channels};
    std::fill(shape.kernel.end() - rank, shape.kernel.end(), random.among({1, 3, 3, 5}));
    Window window = random_window(random, shape, rank, 25);
    for (WindowAxis& axis : window.axes) {
      if (shape.taps() == 1) axis = {axis.output, axis.output};
    }
    check_layer(random, RandomLayer(random, shape, window),
                seed % 3 == 0 ? kIntegerSparseMethod : kIntegerDepthwiseMethod);
  }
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
