// The kernels between integer layers. Scales are powers of two, so every result is exact and must match to the bit.
#include "kernels/integer/lookup.h"
#include "kernels/integer/matmul.h"
#include "kernels/integer/max_pool.h"
#include "kernels/integer/planes.h"
#include "kernels/integer/reduce.h"
#include "kernels/integer/requantize.h"
#include "kernels/integer/resize.h"
#include "tests/support/machines.h"

namespace pith::tests {
namespace {

using namespace kernels;

// A tensor of either 8-bit type, or of float32.
struct QuantizedSample {
  QuantizedSample(Random& random, int64_t elements, float scale, bool is_float = false)
      : quantization{random.chance(0.5) ? Element::kInt8 : Element::kUint8, scale}, count(elements), memory(elements) {
    quantization.zero_point = static_cast<int32_t>(random.between(0, 255)) - quantization.offset();
    if (is_float) quantization = {};
    for (int64_t i = 0; i < count; ++i) {
      if (is_float) memory[i] = static_cast<float>(random.between(-99, 99)) * scale;
      if (!is_float) bytes()[i] = static_cast<uint8_t>(random.between(0, 255));
    }
  }

  [[nodiscard]] uint8_t* bytes() const { return reinterpret_cast<uint8_t*>(memory.data()); }
  [[nodiscard]] double operator[](int64_t i) const {
    if (!quantization.is_quantized()) return memory[i];
    const int offset = quantization.offset();
    return static_cast<double>((bytes()[i] ^ offset) - offset - quantization.zero_point) * quantization.scale;
  }

  // The nearest number that it can hold.
  [[nodiscard]] double rounded(double number) const {
    if (!quantization.is_quantized()) return number;
    const double least = -quantization.offset() - quantization.zero_point;
    return std::clamp(std::nearbyint(number / quantization.scale), least, least + 255) * quantization.scale;
  }

  // On each machine, compute() must fill it with these numbers, and write nothing after them.
  template <typename Compute>
  void check(std::vector<double> expected, const Compute& compute) const {
    for (double& number : expected) number = rounded(number);
    const int64_t size = count * element_size(quantization.type);
    check_on_every_machine(expected, [&](const Machine& machine) {
      std::fill_n(bytes(), size + kSlack, 77);
      compute(machine);
      CHECK(std::count(bytes() + size, bytes() + size + kSlack, 77) == kSlack);
      Floats result(count);
      for (int64_t i = 0; i < count; ++i) result[i] = static_cast<float>((*this)[i]);
      return result;
    });
  }

  Quantization quantization;
  int64_t count;
  Floats memory;
};

TEST_CASE("a lookup finds every entry") {
  for (int seed = 0; seed < rounds(20); ++seed) {
    Random random(seed);
    const QuantizedSample table(random, kTableEntries, 1);
    const QuantizedSample x(random, random.among({1, 31, 64, 256, 333}), 1);
    for (int64_t i = 0; i < x.count; ++i) x.bytes()[i] = static_cast<uint8_t>(i * 7 + seed);
    QuantizedSample y(random, x.count, 1);
    y.quantization = table.quantization;
    std::vector<double> expected(x.count);
    for (int64_t i = 0; i < x.count; ++i) expected[i] = table[x.bytes()[i] ^ x.quantization.offset()];
    y.check(expected, [&](const Machine& machine) {
      look_up(machine.cpu, table.bytes(), x.quantization.offset(), x.count, x.bytes(), y.bytes());
    });
  }
}

double combination_of(BinaryKind kind, double a, double b) {
  const double results[] = {a + b, a - b, a * b, a / b, std::min(a, b), std::max(a, b), a < 0 ? a * b : a};
  return results[static_cast<int>(kind)];
}

TEST_CASE("requantizing two tensors that broadcast equals a plain loop") {
  for (int seed = 0; seed < rounds(200); ++seed) {
    INFO(seed);
    Random random(seed);
    const auto kind = static_cast<BinaryKind>(random.chance(0.5) ? random.among({0, 2}) : random.between(0, 6));
    BinaryWalk walk;
    BinaryWalk::Offsets counts = {1, 1, 1};
    for (const int64_t size : {random.among({1, 3, 24, 1301}), random.among({1, 7, 60}), random.among({1, 2})}) {
      const int64_t absent = random.between(0, 3);
      walk.add_outer(size, {absent == 0 ? 0 : counts[0], absent == 1 ? 0 : counts[1], counts[2]});
      for (int64_t i = 0; i < 3; ++i) counts[i] *= i < 2 && i == absent ? 1 : size;
    }
    const QuantizedSample a(random, counts[0], 0.25F, random.chance(0.2));
    const QuantizedSample b(random, counts[1], 0.125F, kind == BinaryKind::kDiv || random.chance(0.2));
    if (kind == BinaryKind::kDiv) std::ranges::generate(b.memory, [&] { return random.chance(0.5) ? 0.5F : -4.0F; });
    const QuantizedSample c(random, counts[1], 0.0625F, true);
    const QuantizedSample y(random, counts[2], 0.5F);
    const bool has_b = random.chance(0.9);
    const bool has_c = has_b && random.chance(0.2);
    const Activation choices[] = {{}, {UnaryKind::kClamp, 0, 6}, {UnaryKind::kAbs}};
    std::vector<double> expected;
    walk.for_each([&](BinaryWalk::Offsets at) {
      const double x = (has_b ? combination_of(kind, a[at[0]], b[at[1]]) : a[at[0]]) + (has_c ? c[at[1]] : 0);
      expected.push_back(seed % 3 == 0 ? x : seed % 3 == 1 ? std::clamp(x, 0.0, 6.0) : std::abs(x));
    });
    y.check(expected, [&](const Machine& machine) {
      requantize(machine, {a.quantization, b.quantization, y.quantization, choices[seed % 3], kind}, walk, a.bytes(),
                 has_b ? b.bytes() : nullptr, has_c ? c.memory.data() : nullptr, y.bytes());
    });
  }
}

TEST_CASE("reducing quantized values equals a plain loop") {
  for (int seed = 0; seed < rounds(60); ++seed) {
    INFO(seed);
    Random random(seed);
    const auto kind = static_cast<ReduceKind>(seed % 3);
    const int64_t length = kind == ReduceKind::kMean ? random.among({1, 64, 1024}) : random.among({0, 1, 49, 700});
    const AxisView view = {random.between(1, 3), length, random.among({1, 5, 32, 139})};
    const QuantizedSample x(random, view.outer * view.length * view.inner, 0.25F);
    if (seed % 5 == 0) std::fill_n(x.bytes(), x.count, 255 ^ x.quantization.offset());
    const QuantizedSample y(random, view.outer * view.inner, 0.5F, random.chance(0.5));
    std::vector<double> expected(y.count, kind == ReduceKind::kMax ? -HUGE_VAL : 0);
    for (int64_t i = 0; i < x.count; ++i) {
      double& total = expected[i / (length * view.inner) * view.inner + i % view.inner];
      total = kind == ReduceKind::kMax ? std::max(total, x[i])
                                       : total + x[i] / static_cast<double>(kind == ReduceKind::kMean ? length : 1);
    }
    y.check(expected, [&](const Machine& machine) {
      reduce_quantized(machine, {kind, view, x.quantization, y.quantization}, x.bytes(), y.bytes());
    });
  }
}

TEST_CASE("max pooling bytes equals a plain loop") {
  for (int seed = 0; seed < rounds(40); ++seed) {
    INFO(seed);
    Random random(seed);
    Pooling pooling = {PoolKind::kMax, random.among({1, 3, 16, 64, 77}), {.batch = 2}};
    int64_t pixels = 2;
    for (WindowAxis& axis : pooling.window.axes) {
      axis = {random.between(1, 5), random.between(1, 4), random.between(1, 3),
              random.between(1, 2), random.between(1, 2), random.between(0, 1)};
      pixels *= axis.input;
    }
    const auto& [deep, down, across] = pooling.window.axes;
    const QuantizedSample x(random, pixels * pooling.channels, 1);
    QuantizedSample y(random, pooling.window.output_pixels() * pooling.channels, 1);
    y.quantization = x.quantization;
    std::vector<double> expected(y.count, -HUGE_VAL);
    for (int64_t i = 0; i < y.count; ++i) {
      const Window::Line line = pooling.window.line(i / pooling.channels / across.output);
      for (int64_t tap = 0; tap < pooling.window.taps(); ++tap) {
        const int64_t z = deep.position(line.z, tap / across.kernel / down.kernel);
        const int64_t row = down.position(line.y, tap / across.kernel % down.kernel);
        const int64_t column = across.position(i / pooling.channels % across.output, tap % across.kernel);
        const int64_t pixel = ((line.image * deep.input + z) * down.input + row) * across.input + column;
        if (deep.contains(z) && down.contains(row) && across.contains(column))
          expected[i] = std::max(expected[i], x[pixel * pooling.channels + i % pooling.channels]);
      }
    }
    y.check(expected, [&](const Machine& machine) {
      const Floats scratch(max_pool_scratch_bytes(machine, pooling) / 4);
      max_pool_bytes(machine, pooling, x.quantization.offset(), x.bytes(), y.bytes(), scratch.bytes());
      CHECK(scratch.slack_is_untouched());
    });
  }
}

TEST_CASE("a product of two quantized matrices equals a plain loop") {
  for (int seed = 0; seed < rounds(60); ++seed) {
    INFO(seed);
    Random random(seed);
    const bool is_deep = seed == 0;  // Its sums overflow int32.
    const int64_t rows = is_deep ? 1 : random.among({1, 4, 7, 70});
    const int64_t depth = is_deep ? 40001 : random.among({0, 1, 16, 33, 70});
    const int64_t columns = is_deep ? 2 : random.among({1, 9, 32, 45});
    const int64_t batches = random.between(1, 2);
    QuantizedSample a(random, batches * rows * depth, 0.25F);
    QuantizedSample b(random, batches * depth * columns, 0.125F);
    for (QuantizedSample* factor : {&a, &b}) {
      if (is_deep) factor->quantization = {Element::kUint8, 1, 0};
      if (is_deep) std::fill_n(factor->bytes(), factor->count, 255);
    }
    const QuantizedSample y(random, batches * rows * columns, 64, is_deep || random.chance(0.5));
    IntegerMatMul product = {rows, depth,          columns,        random.chance(0.5),
                             {},   a.quantization, b.quantization, y.quantization};
    product.batches.add_outer(batches, {rows * depth, depth * columns, rows * columns});
    std::vector<double> expected(y.count);
    for (int64_t i = 0; i < y.count; ++i) {
      const int64_t start = i / columns / rows * depth * columns;
      for (int64_t k = 0, n = i % columns; k < depth; ++k)
        expected[i] += a[i / columns * depth + k] * b[start + (product.transposes_b ? n * depth + k : k * columns + n)];
    }
    y.check(expected, [&](const Machine& machine) {
      const Floats scratch(integer_matmul_scratch_bytes(machine, product) / 4);
      integer_matmul(machine, product, a.bytes(), b.bytes(), y.bytes(), scratch.bytes());
      CHECK(scratch.slack_is_untouched());
    });
  }
}

TEST_CASE("resizing quantized images linearly equals a plain loop") {
  for (int seed = 0; seed < rounds(30); ++seed) {
    INFO(seed);
    Random random(seed);
    const auto random_axis = [&] {
      const int64_t input = 2 * random.between(1, 6);
      const int64_t halves = random.among({1, 2, 4, 8});
      return ResizedAxis{input, input * halves / 2, static_cast<float>(halves) / 2};
    };
    IntegerResize resize = {{Interpolation::kLinear, Coordinates::kHalfPixel},
                            2,
                            random_axis(),
                            random_axis(),
                            random.among({1, 5, 16, 99})};
    const QuantizedSample x(random, 2 * resize.down.input * resize.across.input * resize.channels, 0.25F);
    const QuantizedSample y(random, 2 * resize.down.output * resize.across.output * resize.channels, 0.5F);
    resize.from = x.quantization;
    resize.to = y.quantization;
    const auto weight = [](const ResizedAxis& axis, int64_t output, int64_t input) {
      const double position = (static_cast<double>(output % axis.output) + 0.5) / axis.scale - 0.5;
      const double inside = std::clamp(position, 0.0, static_cast<double>(axis.input - 1));
      return std::max(0.0, 1 - std::abs(inside - static_cast<double>(input)));
    };
    const int64_t pixels = resize.down.input * resize.across.input;
    std::vector<double> expected(y.count);
    for (int64_t pixel = 0; pixel < y.count / resize.channels; ++pixel) {
      const int64_t line = pixel / resize.across.output;
      for (int64_t source = 0; source < pixels; ++source) {
        const double share = weight(resize.down, line, source / resize.across.input) *
                             weight(resize.across, pixel, source % resize.across.input);
        const int64_t start = (line / resize.down.output * pixels + source) * resize.channels;
        for (int64_t c = 0; share > 0 && c < resize.channels; ++c)
          expected[pixel * resize.channels + c] += share * x[start + c];
      }
    }
    y.check(expected, [&](const Machine& machine) {
      const Floats scratch(integer_resize_scratch_bytes(machine, resize) / 4);
      resize_quantized(machine, resize, x.bytes(), y.bytes(), scratch.bytes());
      CHECK(scratch.slack_is_untouched());
    });
  }
}

TEST_CASE("quantizing planes moves the channels, and so does the reverse") {
  for (int seed = 0; seed < rounds(30); ++seed) {
    INFO(seed);
    Random random(seed);
    const int64_t channels = random.among({1, 3, 4, 21, 150});
    const Planes planes = {random.between(1, 2), channels, random.among({1, 35, 6000 / channels})};
    const int64_t count = planes.images * channels * planes.pixels;
    const QuantizedSample floats(random, count, 0.25F, true);
    const QuantizedSample quantized(random, count, 0.5F);
    const auto planar = [&](int64_t i) {
      return (i / channels / planes.pixels * channels + i % channels) * planes.pixels + i / channels % planes.pixels;
    };
    std::vector<double> expected(count);
    for (int64_t i = 0; i < count; ++i) expected[i] = floats[planar(i)];
    quantized.check(expected, [&](const Machine& machine) {
      quantize_planes(machine, quantized.quantization, planes, floats.memory.data(), quantized.bytes());
    });
    for (int64_t i = 0; i < count; ++i) expected[planar(i)] = quantized[i];
    floats.check(expected, [&](const Machine& machine) {
      dequantize_to_planes(machine, quantized.quantization, planes, quantized.bytes(), floats.memory.data());
    });
  }
}

TEST_CASE("a spanning quantization finds extremes wherever they lie") {
  for (int64_t count = 2; count < 150; count += 7) {
    const Floats x = Random(0).floats(count);
    x[count / 2 - 1] = -40;
    x[count - 1] = 470;
    check_on_every_machine(std::vector<double>{2, 20}, [&](const Machine& machine) {
      const Quantization found = spanning_quantization(machine.cpu, count, x.data());
      Floats result(2);
      result[0] = found.scale;
      result[1] = static_cast<float>(found.zero_point);
      return result;
    });
    x[count / 3] = NAN;
    CHECK(std::isnan(spanning_quantization(detect_cpu(), count, x.data()).scale));
  }
}

}  // namespace
}  // namespace pith::tests
