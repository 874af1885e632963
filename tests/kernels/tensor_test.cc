#include <complex>
#include <numbers>
#include <numeric>
#include <utility>

#include "kernels/tensor/binary.h"
#include "kernels/tensor/cast.h"
#include "kernels/tensor/copy.h"
#include "kernels/tensor/elementwise.h"
#include "kernels/tensor/extremes.h"
#include "kernels/tensor/fourier.h"
#include "kernels/tensor/normalize.h"
#include "kernels/tensor/resize.h"
#include "kernels/tensor/softmax.h"
#include "kernels/tensor/unary.h"
#include "tests/support/layers.h"
#include "tests/support/machines.h"

namespace pith::tests {
namespace {

using namespace kernels;

Floats with_special_values(Random& random, int64_t count, float limit) {
  Floats values = random.floats(count, limit);
  std::ranges::copy(std::array{0.0F, NAN, HUGE_VALF, -HUGE_VALF, 100.0F, -100.0F, 3e38F, -3e38F, 1e-20F},
                    values.begin() + random.between(0, 9));
  return values;
}

TEST_CASE("piecewise linear functions keep special values") {
  const std::pair<Activation, double (*)(double)> functions[] = {
      {{UnaryKind::kLeakyRelu, 0.5F}, [](double x) { return x < 0 ? x / 2 : x; }},
      {{UnaryKind::kClamp, 0, 6}, [](double x) { return std::clamp(x, 0.0, 6.0); }},
      {{UnaryKind::kHardSwish, 0.25F, 0.5F}, [](double x) { return x * std::clamp(x / 4 + 0.5, 0.0, 1.0); }},
  };
  Random random(0);
  const Floats input = with_special_values(random, 1003, 12);
  for (const auto& [activation, reference] : functions) {
    INFO("function ", static_cast<int>(activation.kind));
    std::vector<double> expected(input.size());
    std::ranges::transform(input, expected.begin(), reference);
    check_on_every_machine(
        expected,
        [&](const Machine& machine) {
          Floats output(std::ssize(input));
          unary(machine, activation, Element::kFloat32, std::ssize(input), input.data(), output.data());
          return output;
        },
        2e-6);
  }
}

TEST_CASE("binary functions broadcast either operand, and keep NaN") {
  const std::pair<BinaryKind, double (*)(double, double)> functions[] = {
      {BinaryKind::kSub, [](double a, double b) { return a - b; }},
      {BinaryKind::kDiv, [](double a, double b) { return a / b; }},
      {BinaryKind::kMax, [](double a, double b) { return std::isnan(b) ? b : std::max(a, b); }},
      {BinaryKind::kMin, [](double a, double b) { return std::isnan(b) ? b : std::min(a, b); }},
  };
  constexpr int64_t kRows = 21;
  constexpr int64_t kColumns = 19;
  Random random(0);
  const Floats a = with_special_values(random, kRows * kColumns, 3);
  const Floats b = with_special_values(random, kRows * kColumns, 3);
  for (const auto& [kind, reference] : functions) {
    for (const auto& [a_step, b_step] : {std::pair<int64_t, int64_t>{1, 1}, {0, 1}, {1, 0}}) {
      BinaryWalk walk;
      walk.add_outer(kColumns, {a_step, b_step, 1});
      walk.add_outer(kRows, {1, 0, kColumns});
      std::vector<double> expected(kRows * kColumns);
      for (int64_t i = 0; i < kRows * kColumns; ++i)
        expected[i] = reference(a[i / kColumns + i % kColumns * a_step], b[i % kColumns * b_step]);
      check_on_every_machine(expected, [&](const Machine& machine) {
        Floats output(kRows * kColumns);
        CHECK(binary(machine, kind, Element::kFloat32, walk, a.data(), b.data(), output.data()));
        return output;
      });
    }
  }
}

// Lines of every kind: short, along memory, a few side by side, and more side by side than one strip.
AxisView random_view(Random& random) {
  const int64_t length = random.among({1, 2, 3, 15, 16, 37, 300, 9000});
  const int64_t inner = length > 300 ? random.among({1, 3}) : random.among({1, 1, 2, 5, 33, 530});
  return {length * inner < 100 ? random.between(1, 700) : random.between(1, 3), length, inner};
}

int64_t line_of(AxisView view, int64_t i) { return i / (view.length * view.inner) * view.inner + i % view.inner; }

template <typename Compute>
void check_output(std::span<const double> expected, const Compute& compute, double absolute = 1e-5) {
  check_on_every_machine(
      expected,
      [&](const Machine& machine) {
        Floats output(std::ssize(expected));
        compute(machine, output.data());
        return output;
      },
      absolute);
}

TEST_CASE("softmax along an axis equals a plain loop") {
  for (int seed = 0; seed < rounds(60); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const AxisView view = random_view(random);
    const bool logarithm = seed % 2 == 1;
    const Floats input = random.floats(view.outer * view.length * view.inner, 10);
    std::vector<double> totals(view.outer * view.inner);
    std::vector<double> expected(input.size());
    for (int64_t i = 0; i < std::ssize(input); ++i) totals[line_of(view, i)] += std::exp(double{input[i]});
    for (int64_t i = 0; i < std::ssize(input); ++i) {
      const double share = std::exp(double{input[i]}) / totals[line_of(view, i)];
      expected[i] = logarithm ? std::log(share) : share;
    }
    check_output(
        expected,
        [&](const Machine& machine, float* output) { softmax(machine, view, logarithm, input.data(), output); }, 1e-12);
  }
}

TEST_CASE("reductions along an axis equal a plain loop, and keep NaN") {
  for (int seed = 0; seed < rounds(60); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const AxisView view = random_view(random);
    const Floats input = random.floats(view.outer * view.length * view.inner, 20);
    const Floats centre = random.floats(view.outer * view.inner, 20);
    if (seed % 2 == 0) input[random.between(0, std::ssize(input) - 1)] = NAN;
    std::vector<double> means(centre.size());
    std::vector<double> squares(centre.size());
    std::vector<double> most(centre.size(), -HUGE_VAL);
    std::vector<double> least(centre.size(), HUGE_VAL);
    for (int64_t i = 0; i < std::ssize(input); ++i) {
      const int64_t line = line_of(view, i);
      const double x = input[i];
      means[line] += x / static_cast<double>(view.length);
      squares[line] += std::pow(x - (seed % 3 == 0 ? 0 : centre[line]), 2);
      most[line] = std::isnan(x) ? x : std::max(most[line], x);
      least[line] = std::isnan(x) ? x : std::min(least[line], x);
    }
    for (const auto& [kind, expected] :
         {std::pair{ReduceKind::kMean, means}, {ReduceKind::kMax, most}, {ReduceKind::kMin, least}}) {
      check_output(expected, [&](const Machine& machine, float* output) {
        reduce(machine, kind, Element::kFloat32, view, input.data(), output);
      });
    }
    check_output(squares, [&](const Machine& machine, float* output) {
      reduce_squares(machine, ReduceKind::kSum, view, input.data(), seed % 3 == 0 ? nullptr : centre.data(), output);
    });
  }
}

// The positions along one line, best first.
std::vector<int64_t> sorted_line(const Floats& input, AxisView view, int64_t line, bool largest, bool nan_wins) {
  const float* x = input.data() + line / view.inner * view.length * view.inner + line % view.inner;
  const auto key = [&](int64_t i) {
    const float value = x[i * view.inner];
    return std::isnan(value) ? std::pair(nan_wins ? 1 : -1, 0.0F) : std::pair(0, largest ? value : -value);
  };
  std::vector<int64_t> order(view.length);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), key);
  return order;
}

TEST_CASE("the extremes along an axis are those of a stable sort") {
  for (int seed = 0; seed < rounds(60); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const AxisView view = random_view(random);
    const bool largest = seed % 2 == 0;
    const int64_t k = random.between(1, std::min<int64_t>(view.length, 40));
    const Floats input = random.floats(view.outer * view.length * view.inner, seed % 3 == 0 ? 2 : 999);
    for (float& x : input) x = random.chance(0.002) ? NAN : random.chance(0.002) ? x * HUGE_VALF : std::round(x);
    std::vector<double> winners(view.outer * view.inner);
    std::vector<double> top(winners.size() * k);
    for (int64_t line = 0; line < std::ssize(winners); ++line) {
      winners[line] = static_cast<double>(sorted_line(input, view, line, largest, true)[0]);
      const std::vector<int64_t> order = sorted_line(input, view, line, largest, largest);
      for (int64_t i = 0; i < k; ++i)
        top[(line / view.inner * k + i) * view.inner + line % view.inner] = static_cast<double>(order[i]);
    }
    std::vector<int64_t> positions(top.size());
    check_output(
        winners,
        [&](const Machine& machine, float* output) {
          arg_extreme(machine, Element::kFloat32, view, largest, false, input.data(), positions.data());
          std::copy_n(positions.begin(), winners.size(), output);
        },
        0);
    check_output(
        top,
        [&](const Machine& machine, float* output) {
          const Floats scratch(top_k_scratch_bytes(view.length) / 4);
          top_k(machine.cpu, Element::kFloat32, view, k, largest, input.data(), output, positions.data(),
                scratch.bytes());
          std::ranges::copy(positions, output);
        },
        0);
  }
}

TEST_CASE("a run of functions broadcasts each input, and equals a plain loop") {
  // flag ? tanh(a * b) - a : (c < a) + a * b
  const RunStep steps[] = {{2, {0, 1}, BinaryKind::kMul}, {1, {4}, {}, {UnaryKind::kTanh}},
                           {2, {5, 0}, BinaryKind::kSub}, {2, {2, 0}, BinaryKind::kLess},
                           {2, {7, 4}, BinaryKind::kAdd}, {3, {3, 6, 8}}};
  for (int seed = 0; seed < rounds(60); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    RunWalk walk;
    std::array<int64_t, 4> counts = {1, 1, 1, 1};
    for (int axis = 0; axis < seed % 5; ++axis) {
      const int64_t size = walk.count() < 30 ? random.among({2, 3, 16, 50, 1100}) : random.between(1, 4);
      RunWalk::Offsets strides{};
      for (size_t i = 0; i < counts.size(); ++i) {
        if (random.chance(0.6)) strides[i] = std::exchange(counts[i], counts[i] * size);
      }
      walk.add_outer(size, strides);
    }
    const Floats a = random.floats(counts[0]);
    const Floats b = random.floats(counts[1]);
    const Floats c = random.floats(counts[2]);
    std::vector<uint8_t> flags(counts[3] + kSlack);
    for (uint8_t& flag : flags) flag = static_cast<uint8_t>(random.among({0, 0, 1, 200}));
    std::vector<double> expected;
    walk.for_each([&](const RunWalk::Offsets& at) {
      const double product = double{a[at[0]]} * b[at[1]];
      expected.push_back(flags[at[3]] != 0 ? std::tanh(product) - a[at[0]] : (c[at[2]] < a[at[0]] ? 1 : 0) + product);
    });
    const RunInput inputs[] = {{a.data()}, {b.data()}, {c.data()}, {flags.data(), true}};
    check_output(expected,
                 [&](const Machine& machine, float* output) { run_elementwise(machine, steps, walk, inputs, output); });
  }
}

TEST_CASE("the Fourier transform equals its sum") {
  for (const int64_t length : {1, 2, 4, 7, 20, 64, 96, 135}) {
    CAPTURE(length);
    Random random(static_cast<int>(length));
    const int64_t rows = random.between(1, 19);
    const Floats input = random.floats(2 * rows * length);
    std::vector<double> expected;
    for (int64_t i = 0; i < rows * length; ++i) {
      const float* row = input.data() + i / length * length * 2;
      std::complex<double> sum;
      for (int64_t j = 0; j < length; ++j)
        sum += std::complex<double>(row[2 * j], row[2 * j + 1]) *
               std::polar(1.0, -2 * std::numbers::pi * (i * j % length) / length);
      expected.insert(expected.end(), {sum.real(), sum.imag()});
    }
    const Floats scratch(fourier_scratch_bytes(length) / 4);
    check_output(
        expected,
        [&](const Machine& machine, float* output) {
          fourier(machine, rows, length, false, input.data(), output, scratch.bytes());
        },
        1e-9);
    CHECK(scratch.slack_is_untouched());
  }
}

TEST_CASE("doubling an axis puts the means between its elements") {
  const ResizeMethod method = {Interpolation::kLinear, Coordinates::kAsymmetric};
  for (int seed = 0; seed < rounds(30); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const AxisView view = {random.between(1, 70), random.between(1, 40), random.among({1, 1, 3, 8, 70})};
    const Floats input = random.floats(view.outer * view.length * view.inner);
    std::vector<double> expected(2 * input.size());
    for (int64_t i = 0; i < std::ssize(input); ++i) {
      const int64_t row = i / view.inner;
      expected[i + row * view.inner] = input[i];
      expected[i + (row + 1) * view.inner] = (input[i] + input[(row + 1) % view.length == 0 ? i : i + view.inner]) / 2;
    }
    const ResizedAxis axis = {view.length, 2 * view.length, 2};
    check_output(expected, [&](const Machine& machine, float* output) {
      const Floats scratch(resize_scratch_bytes(method, axis, view.outer, view.inner, machine.threads->count()) / 4);
      resize_axis(machine, method, axis, view.outer, view.inner, 4, input.data(), output, scratch.bytes());
      CHECK(scratch.slack_is_untouched());
    });
  }
}

TEST_CASE("convolution in small groups equals a plain loop") {
  for (int seed = 0; seed < rounds(60); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const int rank = 1 + seed % 3;
    FilterShape shape = {0, random.among({4, 8, 16}), random.between(2, 7)};
    shape.outputs = shape.inputs();
    for (int i = 3 - rank; i < 3; ++i) shape.kernel[i] = random.between(1, 3);
    const RandomLayer layer(random, shape, random_window(random, shape, rank, rank == 1 ? 300 : 14));
    check_on_every_machine(layer.by_plain_loop(), [&](const Machine& machine) {
      const bool is_supported = kSmallGroupsMethod.supports(machine.cpu, layer.layer());
      CHECK(is_supported == (shape.group_inputs <= machine.cpu.lanes()));
      return layer.run(machine, is_supported ? kSmallGroupsMethod : kGemmMethod);
    });
  }
}

TEST_CASE("casts between integers wrap, in vectors as one by one") {
  const std::pair<Element, int64_t (*)(int64_t)> types[] = {
      {Element::kUint8, [](int64_t x) -> int64_t { return static_cast<uint8_t>(x); }},
      {Element::kInt8, [](int64_t x) -> int64_t { return ((x & 255) ^ 128) - 128; }},
      {Element::kInt16, [](int64_t x) -> int64_t { return static_cast<int16_t>(x); }},
      {Element::kInt32, [](int64_t x) -> int64_t { return static_cast<int32_t>(x); }},
      {Element::kInt64, [](int64_t x) { return x; }},
      {Element::kBool, [](int64_t x) -> int64_t { return x != 0 ? 1 : 0; }}};
  constexpr int64_t kCount = 2100;
  Random random(0);
  const Floats input = random.floats(kCount, 600);
  input[1500] = 0x1.8p32F;
  for (const auto& [type, wrap] : types) {
    std::vector<double> expected;
    for (const float x : input) expected.push_back(static_cast<double>(wrap(static_cast<int64_t>(x))));
    check_output(
        expected,
        [&](const Machine& machine, float* output) {
          const Floats wide(2 * kCount);
          const Floats narrow(2 * kCount);
          cast(machine, kCount, Element::kFloat32, input.data(), Element::kInt64, wide.data());
          cast(machine, kCount, Element::kInt64, wide.data(), type, narrow.data());
          cast(machine, kCount, type, narrow.data(), Element::kFloat32, output);
        },
        0);
  }
}

TEST_CASE("normalization equals a plain loop, far from zero too") {
  for (const int64_t columns : {2, 7, 64, 5000}) {
    Random random(0);
    const Floats input = random.floats(columns);
    const Floats scale = random.floats(columns);
    double mean = 0;
    double variance = 0;
    for (float& x : input) mean += (x += 20) / static_cast<double>(columns);
    for (const float x : input) variance += (x - mean) * (x - mean) / static_cast<double>(columns);
    std::vector<double> expected(columns);
    for (int64_t i = 0; i < columns; ++i) expected[i] = (input[i] - mean) / std::sqrt(variance + 0.125) * scale[i];
    check_on_every_machine(expected, [&](const Machine& machine) {
      Floats output(columns);
      normalize(machine, {columns, 0.125F, true, scale.data(), nullptr}, 1, input.data(), output.data());
      return output;
    });
  }
}

TEST_CASE("a strided copy transposes any size, of floats and of bytes") {
  for (int seed = 0; seed < rounds(60); ++seed) {
    Random random(seed);
    const int64_t rows = random.between(1, seed % 3 == 0 ? 4 : 150);
    const int64_t columns = random.between(1, seed % 3 == 1 ? 4 : 150);
    const Floats input(rows * columns);
    for (float& x : input) x = static_cast<float>(random.between(0, 255));
    std::vector<double> expected(input.size());
    for (int64_t i = 0; i < rows * columns; ++i) expected[i % columns * rows + i / columns] = input[i];
    CopyWalk walk;
    walk.add_outer(rows, {columns, 1});
    walk.add_outer(columns, {1, rows});
    check_output(
        expected,
        [&](const Machine& machine, float* output) {
          strided_copy(machine, walk, sizeof(float), input.data(), output);
        },
        0);
    check_output(
        expected,
        [&](const Machine& machine, float* output) {
          const std::vector<uint8_t> bytes(input.begin(), input.end());
          std::vector<uint8_t> moved(bytes.size());
          strided_copy(machine, walk, 1, bytes.data(), moved.data());
          std::ranges::copy(moved, output);
        },
        0);
  }
}

TEST_CASE("float16 rounds to even, and keeps denormals and infinity") {
  const std::pair<float, double> cases[] = {{1 + 0x1p-11F, 1}, {1 + 0x3p-11F, 1 + 0x1p-9}, {65519, 65504},
                                            {65520, HUGE_VAL}, {0x1p-24F, 0x1p-24},        {0x1p-25F, 0},
                                            {NAN, NAN}};
  const Floats input(40);
  std::vector<double> expected(input.size());
  for (int i = 0; i < 40; ++i) std::tie(input[i], expected[i]) = cases[i % std::size(cases)];
  check_on_every_machine(
      expected,
      [&](const Machine& machine) {
        const Floats halves(20);
        Floats output(40);
        cast(machine, 40, Element::kFloat32, input.data(), Element::kFloat16, halves.data());
        cast(machine, 40, Element::kFloat16, halves.data(), Element::kFloat32, output.data());
        return output;
      },
      0);
}

}  // namespace

}  // namespace pith::tests
