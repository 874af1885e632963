#include "kernels/tensor/fourier.h"

#include <cmath>
#include <numbers>
#include <utility>

#include "kernels/base/sizes.h"

namespace pith::kernels {
namespace {

struct Complex {
  double real;
  double imaginary;

  Complex operator+(Complex other) const { return {real + other.real, imaginary + other.imaginary}; }
  Complex operator*(Complex other) const {
    return {real * other.real - imaginary * other.imaginary, real * other.imaginary + imaginary * other.real};
  }
};

// One pass of Stockham's algorithm. `stride` transforms of size `size` become stride * radix of size / radix.
void split(const Machine& machine, int64_t size, int64_t stride, int64_t radix, const Complex* roots,
           const Complex* from, Complex* to) {
  const int64_t part = size / radix;
  for (int64_t p = 0; p < part; ++p) {
    for (int64_t k = 0; k < radix && (radix < 64 || !machine.is_stopped()); ++k) {
      const Complex twiddle = roots[p * k * stride];
      for (int64_t q = 0; q < stride; ++q) {
        Complex sum = from[q + stride * p];
        for (int64_t j = 1, turn = k; j < radix; ++j, turn -= turn + k >= radix ? radix - k : -k)
          sum = sum + from[q + stride * (p + j * part)] * roots[turn * part * stride];
        to[q + stride * (radix * p + k)] = sum * twiddle;
      }
    }
  }
}

}  // namespace

int64_t fourier_scratch_bytes(int64_t length) { return 3 * padded_bytes<Complex>(length); }

void fourier(const Machine& machine, int64_t rows, int64_t length, bool inverse, const float* input, float* output,
             std::byte* scratch) {
  auto* roots = take<Complex>(scratch, length);
  auto* from = take<Complex>(scratch, length);
  auto* to = take<Complex>(scratch, length);
  const double step = (inverse ? 2 : -2) * std::numbers::pi / static_cast<double>(length);
  // Multiples of a quarter turn are exact, so that what should be zero is.
  for (int64_t i = 0; i < length; ++i) {
    roots[i] = {std::cos(step * static_cast<double>(i)), std::sin(step * static_cast<double>(i))};
    if (4 * i % length == 0) roots[i] = {std::round(roots[i].real), std::round(roots[i].imaginary)};
  }
  const double scale = inverse ? 1 / static_cast<double>(length) : 1;
  for (int64_t row = 0; row < rows; ++row) {
    bool is_real = true;
    for (int64_t i = 0; i < length; ++i, input += 2) {
      from[i] = {input[0], input[1]};
      is_real = is_real && input[1] == 0;
    }
    for (int64_t size = length, radix = 2; size > 1; size /= radix) {
      while (size % radix != 0) ++radix;
      split(machine, size, length / size, radix, roots, from, to);
      std::swap(from, to);
    }
    // A real signal's first and middle bins are real, and a zero has no sign: either would decide the sign of a phase.
    if (is_real) from[0].imaginary = from[length % 2 == 0 ? length / 2 : 0].imaginary = 0;
    for (int64_t i = 0; i < length; ++i) {
      *output++ = static_cast<float>(from[i].real * scale + 0.0);
      *output++ = static_cast<float>(from[i].imaginary * scale + 0.0);
    }
  }
}

}  // namespace pith::kernels
