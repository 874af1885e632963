#include <numbers>

#include "kernels/tensor/binary.h"
#include "kernels/tensor/cast.h"
#include "kernels/tensor/copy.h"
#include "kernels/tensor/normalize.h"
#include "kernels/tensor/softmax.h"
#include "kernels/tensor/unary.h"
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

TEST_CASE("vector functions equal the C library's, at special values too") {
  const std::pair<Activation, double (*)(double)> functions[] = {
      {{UnaryKind::kExp}, [](double x) { return std::exp(x); }},
      {{UnaryKind::kTanh}, [](double x) { return std::tanh(x); }},
      {{UnaryKind::kErf}, [](double x) { return std::erf(x); }},
      {{UnaryKind::kSqrt}, [](double x) { return std::sqrt(x); }},
      {{UnaryKind::kSigmoid}, [](double x) { return 1 / (1 + std::exp(-x)); }},
      {{UnaryKind::kSilu, 1}, [](double x) { return x / (1 + std::exp(-x)); }},
      {{UnaryKind::kGelu}, [](double x) { return x / 2 * (1 + std::erf(x / std::numbers::sqrt2)); }},
      {{UnaryKind::kGeluTanh},
       [](double x) { return x / 2 * (1 + std::tanh(0.7978845608 * (x + 0.044715 * x * x * x))); }},
      {{UnaryKind::kElu, 2}, [](double x) { return x < 0 ? 2 * std::expm1(x) : x; }},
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

TEST_CASE("softmax and sums along an axis equal a plain loop") {
  for (int seed = 0; seed < rounds(30); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const AxisView view = {random.between(1, 3), random.among({1, 3, 16, 37, 300}), random.among({1, 1, 5, 33})};
    const Floats input = random.floats(view.outer * view.length * view.inner, 20);
    const auto line_of = [&](int64_t i) { return i / (view.length * view.inner) * view.inner + i % view.inner; };
    std::vector<double> means(view.outer * view.inner);
    std::vector<double> totals(means.size());
    std::vector<double> shares(input.size());
    for (int64_t i = 0; i < std::ssize(input); ++i) {
      means[line_of(i)] += input[i] / static_cast<double>(view.length);
      totals[line_of(i)] += std::exp(double{input[i]});
    }
    for (int64_t i = 0; i < std::ssize(input); ++i) shares[i] = std::exp(double{input[i]}) / totals[line_of(i)];
    check_on_every_machine(
        shares,
        [&](const Machine& machine) {
          Floats output(std::ssize(input));
          softmax(machine, view, false, input.data(), output.data());
          return output;
        },
        1e-9);
    check_on_every_machine(means, [&](const Machine& machine) {
      Floats output(std::ssize(means));
      reduce(machine, ReduceKind::kMean, Element::kFloat32, view, input.data(), output.data());
      return output;
    });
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

TEST_CASE("a strided copy transposes any size") {
  for (int seed = 0; seed < rounds(40); ++seed) {
    Random random(seed);
    const int64_t rows = seed % 4 == 0 ? 3 : random.between(1, 70);
    const int64_t columns = random.between(1, 70);
    const Floats input = random.floats(rows * columns);
    std::vector<double> expected(input.size());
    for (int64_t i = 0; i < rows * columns; ++i) expected[i % columns * rows + i / columns] = input[i];
    CopyWalk walk;
    walk.add_outer(rows, {columns, 1});
    walk.add_outer(columns, {1, rows});
    check_on_every_machine(
        expected,
        [&](const Machine& machine) {
          Floats output(rows * columns);
          strided_copy(machine, walk, sizeof(float), input.data(), output.data());
          return output;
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
