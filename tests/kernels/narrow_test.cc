// Narrow weights against plain loops on the floats that they stand for.
#include <algorithm>
#include <array>

#include "kernels/narrow/methods.h"
#include "kernels/narrow/streams.h"
#include "tests/support/layers.h"
#include "tests/support/machines.h"

namespace pith::tests {
namespace {

using kernels::NarrowType;
using kernels::NumberList;

// An array of codes, from the low bits of each byte up.
class BitArray {
 public:
  void append(uint32_t code, int bits) {
    bytes_.resize((size_ + bits) / 8 + kernels::kSlack);
    for (int i = 0; i < bits; ++i, ++size_) bytes_[size_ / 8] |= static_cast<std::byte>((code >> i & 1) << size_ % 8);
  }
  [[nodiscard]] const std::byte* data() const { return bytes_.data(); }

 private:
  std::vector<std::byte> bytes_;
  size_t size_ = 0;
};

struct RandomList {
  // Of 12 significant bits or of 22, with signs or without.
  void make_floats(Random& random, int64_t count, float least) {
    const bool is_short = random.chance(0.6);
    const bool has_sign = random.chance(0.5);
    const int shift = is_short ? static_cast<int>(random.among({12, 16, 23})) : 2;
    const int bits = 25 - shift;
    list = {nullptr, std::bit_cast<uint32_t>(least), static_cast<uint8_t>(bits + (has_sign ? 1 : 0)),
            static_cast<uint8_t>(shift), has_sign ? NumberList::Kind::kFloatWithSign : NumberList::Kind::kFloat};
    for (int64_t i = 0; i < count; ++i) {
      const auto code = static_cast<uint32_t>(random.between(0, (1 << bits) - 1));
      const bool is_negative = has_sign && random.chance(0.5);
      if (has_sign) codes.append(is_negative ? 1 : 0, 1);
      codes.append(code, bits);
      numbers.push_back(std::bit_cast<float>(list.base + (code << shift)) * (is_negative ? -1.0F : 1.0F));
    }
    list.codes = codes.data();
  }

  void make_integers(Random& random, int64_t count, int bits) {
    list = {nullptr, 0, static_cast<uint8_t>(bits)};
    for (int64_t i = 0; i < count; ++i) {
      const int64_t number = random.between(-(1 << bits) / 2, ((1 << bits) - 1) / 2);
      codes.append(static_cast<uint32_t>(number), bits);
      numbers.push_back(static_cast<float>(number));
    }
    list.codes = codes.data();
  }

  NumberList list;
  BitArray codes;
  std::vector<float> numbers;
};

struct RandomNarrow {
  // Fills `floats` with what it stands for.
  RandomNarrow(Random& random, NarrowType type, bool is_coded, int64_t columns, int64_t block, const Floats& floats) {
    const int bits = bits_of(type);
    const int64_t rows = std::ssize(floats) / columns;
    matrix = {type, nullptr, columns, random.among({1, 1, 3}), std::min(block, columns)};
    const int64_t row_blocks = kernels::divide_up(columns, block);
    const int64_t blocks = kernels::divide_up(rows, matrix.block_rows) * row_blocks;
    scales.make_floats(random, blocks, std::ldexp(1.0F, bits == 16 || is_coded ? -6 : -5 - bits));
    const int64_t kind = bits == 16 || is_coded ? 0 : random.between(0, 2);
    if (kind == 2) zero_points.make_floats(random, blocks, 0.5F);
    if (kind < 2) zero_points.make_integers(random, blocks, kind == 0 ? 0 : bits);
    std::ranges::copy(random.floats(16), codebook.begin());
    for (int64_t i = 0; i < rows * columns; ++i) {
      const int64_t place = i / columns / matrix.block_rows * row_blocks + i % columns / block;
      floats[i] = (append_value(random, is_coded) - zero_points.numbers[place]) * scales.numbers[place];
    }
    matrix.values = values.data();
    matrix.scales = scales.list;
    matrix.zero_points = zero_points.list;
    matrix.codebook = is_coded ? codebook.data() : nullptr;
  }

  float append_value(Random& random, bool is_coded) {
    const int bits = bits_of(matrix.type);
    if (bits < 16) {
      const int64_t value = random.between(-(1 << bits) / 2, (1 << bits) / 2 - 1);
      values.append(static_cast<uint32_t>(value), bits);
      return is_coded ? codebook[value + 8] : static_cast<float>(value);
    }
    const bool is_float16 = matrix.type == NarrowType::kFloat16;
    const int digits = is_float16 ? 10 : 7;
    const auto mantissa = static_cast<int>(random.between(0, (1 << digits) - 1));
    const auto exponent = static_cast<int>(random.between(-4, 0));
    const int sign = random.chance(0.5) ? 1 : 0;
    values.append(sign << 15 | (exponent + (is_float16 ? 15 : 127)) << digits | mantissa, 16);
    return std::ldexp(static_cast<float>((1 - 2 * sign) * ((1 << digits) + mantissa)), exponent - digits);
  }

  kernels::NarrowMatrix matrix;
  BitArray values;
  RandomList scales;
  RandomList zero_points;
  std::array<float, 16> codebook = {};
};

kernels::Window window_of_rows(int64_t rows) {
  kernels::Window window;
  window.axes[2].input = window.axes[2].output = rows;
  return window;
}

// With just enough weights for the narrow methods.
kernels::FilterShape shape_for_narrow(Random& random, int64_t depth) {
  return {(1 << 16) / depth + random.between(1, 40), depth};
}

// Runs the narrow method where this CPU has it, and the float one elsewhere, as the planner does.
void check_narrow_layer(const RandomLayer& layer, const kernels::NarrowMatrix& matrix, const kernels::Method& method) {
  kernels::Layer described = layer.layer();
  described.narrow = kernels::NarrowForm::of(matrix);
  described.narrow.rounds_input = true;
  check_on_every_machine(
      layer.by_plain_loop(),
      [&](const kernels::Machine& machine) {
        const bool is_taken = method.supports(machine.cpu, described);
        CHECK((is_taken || std::string_view(kernels::isa_name(machine.cpu.isa)) == "SSE2"));
        return is_taken ? layer.run(machine, method, &matrix) : layer.run(machine, kernels::kGemmMethod);
      },
      2e-5);
}

NarrowType narrow_type_of(int seed) { return static_cast<NarrowType>(seed % 6 == 5 ? 3 : seed % 6); }

TEST_CASE("any run of a narrow matrix widens exactly") {
  for (int seed = 0; seed < rounds(120); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const int64_t columns = random.between(1, 70);
    const Floats floats(random.between(1, 40) * columns);
    const RandomNarrow narrow(random, narrow_type_of(seed), seed % 6 == 5, columns, random.between(1, 40), floats);
    const int64_t first = random.between(0, std::ssize(floats) - 1);
    const int64_t count = random.between(1, std::ssize(floats) - first);
    const std::vector<double> expected(&floats[first], &floats[first] + count);
    check_on_every_machine(
        expected,
        [&](const kernels::Machine& machine) {
          Floats widened(count);
          kernels::widen(machine.cpu, narrow.matrix, first, count, widened.data());
          CHECK(std::ranges::equal(widened, expected));
          return widened;
        },
        0);
  }
}

TEST_CASE("layers read narrow weights, for one row and for many") {
  for (int seed = 0; seed < rounds(72); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const int64_t depth = random.among({16, 64, 96, 77, 131, 250, 1030});
    const RandomLayer layer(random, shape_for_narrow(random, depth), window_of_rows(random.among({1, 1, 3, 4, 13})));
    const RandomNarrow narrow(random, narrow_type_of(seed), seed % 6 == 5, depth, random.among({16, 32, 48, 128, 2000}),
                              layer.weights);
    check_narrow_layer(layer, narrow.matrix, kernels::kNarrowGemmMethod);
  }
}

TEST_CASE("one row streams float weights that outgrow the cache") {
  for (int seed = 0; seed < rounds(20); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const RandomLayer layer(random, {random.between(17, 300), random.between(130, 300)}, window_of_rows(1));
    check_on_every_machine(layer.by_plain_loop(),
                           [&](const kernels::Machine& machine) { return layer.run(machine, kernels::kGemmMethod); });
  }
}

TEST_CASE("on x86, one row takes several near panels at once, and gets what it would among other rows") {
  for (int seed = 0; seed < rounds(40); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const RandomLayer layer(random, {random.between(1, 400), random.between(1, 40)}, window_of_rows(1));
    check_on_every_machine(layer.by_plain_loop(),
                           [&](const kernels::Machine& machine) { return layer.run(machine, kernels::kGemmMethod); });
    const int64_t outputs = layer.shape.outputs;
    for (const kernels::Cpu& cpu : cpus_to_test()) {
      const kernels::Panels panels(cpu, outputs, layer.shape.depth());
      if (outputs > 128) CHECK(kernels::streams_near_panels(outputs, panels.kernels.columns()) == PITH_X86);
      const Floats packed(panels.floats());
      const Floats alone(outputs);
      const Floats twice(2 * outputs);
      panels.pack(cpu, {layer.weights.data(), panels.depth, 1}, layer.bias.data(), packed.data());
      panels.multiply(cpu, 1, layer.input.data(), 0, packed.data(), alone.data(), outputs);
      panels.multiply(cpu, 2, layer.input.data(), 0, packed.data(), twice.data(), outputs);
      CHECK(std::equal(alone.begin(), alone.end(), twice.begin()));
    }
  }
}

TEST_CASE("convolutions read narrow weights") {
  for (int seed = 0; seed < rounds(6); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const kernels::FilterShape shape = {random.between(110, 130), 67, 1, {1, 3, 3}};
    const RandomLayer layer(random, shape, random_window(random, shape, 2, 3));
    const RandomNarrow narrow(random, narrow_type_of(seed), seed % 6 == 5, shape.depth(), 2000, layer.weights);
    check_narrow_layer(layer, narrow.matrix, kernels::kNarrowGemmMethod);
  }
}

// Makes each run of 16 elements whole multiples of a step, up to 127 of them, so that rounding changes nothing if it
// goes by groups. The steps differ a thousandfold along a row, which one scale for the row would not survive.
void put_on_grids(Random& random, const Floats& input, int64_t depth) {
  float step = 0;
  for (int64_t i = 0; i < std::ssize(input); ++i) {
    if (i % depth % 32 == 0) step = std::ldexp(1.0F, static_cast<int>(random.between(-17, -7)));
    input[i] = step * static_cast<float>(i % depth % 16 == 0 ? random.among({-127, 127}) : random.between(-127, 127));
  }
}

TEST_CASE("a layer that may round its input does so by groups") {
  for (int seed = 0; seed < rounds(90); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const int64_t depth = random.among({16, 64, 96, 77, 131, 250, 1030});
    const RandomLayer layer(random, shape_for_narrow(random, depth), window_of_rows(random.among({1, 3, 4, 7, 9, 41})));
    const RandomNarrow narrow(random, static_cast<NarrowType>(2 + seed % 3), false, depth,
                              random.among({16, 32, 48, 128, 2000}), layer.weights);
    put_on_grids(random, layer.input, depth);
    check_narrow_layer(layer, narrow.matrix, kernels::kRoundedInputMethod);
  }
}

TEST_CASE("4-bit microkernels keep every form of scale, zero point and block" * doctest::test_suite("cores")) {
  constexpr int64_t kDepths[] = {64, 77, 250, 131, 96, 1030};
  constexpr int64_t kBlocks[] = {32, 16, 128, 2000, 48, 32};
  for (int seed = 0; seed < 6; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const RandomLayer layer(random, shape_for_narrow(random, kDepths[seed]), window_of_rows(seed % 3 == 2 ? 1 : 5));
    const RandomNarrow narrow(random, NarrowType::kInt4, false, kDepths[seed], kBlocks[seed], layer.weights);
    put_on_grids(random, layer.input, kDepths[seed]);
    check_narrow_layer(layer, narrow.matrix, kernels::kRoundedInputMethod);
  }
}

TEST_CASE("sums of rounded inputs do not saturate, and keep NaN to its row") {
  for (const int value : {-128, 127, -8, 7}) {
    CAPTURE(value);
    Random random(0);
    RandomLayer layer(random, {1024, 64}, window_of_rows(7));
    layer.activation = {};
    std::ranges::fill(layer.bias, 0.0F);  // Then every sum is exact in float32 too.
    const NarrowType type = std::abs(value) > 8 ? NarrowType::kInt8 : NarrowType::kInt4;
    BitArray values;
    for (float& weight : layer.weights) {
      values.append(static_cast<uint32_t>(value), bits_of(type));
      weight = static_cast<float>(value);
    }
    for (int64_t i = 0; i < 7 * 64; ++i)
      layer.input[i] = i / 64 % 3 == 0 || (i / 64 % 3 == 1 && i % 4 < 2) ? 127 : -127;
    std::fill_n(&layer.input[32], 32, 0.0F);
    layer.input[3 * 64 + 40] = NAN;
    check_narrow_layer(layer, {type, values.data(), 64, 1, 32}, kernels::kRoundedInputMethod);
  }
}

}  // namespace
}  // namespace pith::tests
