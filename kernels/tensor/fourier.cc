// Stockham's FFT, in double precision. Real and imaginary parts lie apart, and a few rows are interleaved as if they
// were the sub-transforms of an earlier pass, so every pass works on whole vectors with one twiddle factor for all
// lanes.
#include "kernels/tensor/fourier.h"

#include <numbers>
#include <utility>

#include "kernels/base/sizes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/tensor/fourier.cc"
#include <hwy/foreach_target.h>

#include "kernels/tensor/power-inl.h"

#ifndef PITH_KERNELS_FOURIER_ONCE_
#define PITH_KERNELS_FOURIER_ONCE_
namespace pith::kernels {
namespace {

struct Root {
  double real;
  double imaginary;
};

// `stride` transforms of size radix * part become stride * radix of size `part`.
struct FourierPass {
  int64_t radix;
  int64_t part;
  int64_t stride;
  const Root* roots;
  int64_t root_step;  // From one root of order radix * part to the next.
  int64_t plane;      // From a real part to its imaginary one.
  const double* from;
  double* to;
};

}  // namespace
}  // namespace pith::kernels
#endif

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

struct Complexes {
  Doubles real;
  Doubles imaginary;
};

HWY_INLINE Complexes load_complexes(const FourierPass& pass, int64_t at) {
  return {hn::LoadU(kDoubleTag, pass.from + at), hn::LoadU(kDoubleTag, pass.from + pass.plane + at)};
}

HWY_INLINE void store_complexes(const FourierPass& pass, Complexes x, int64_t at) {
  hn::StoreU(x.real, kDoubleTag, pass.to + at);
  hn::StoreU(x.imaginary, kDoubleTag, pass.to + pass.plane + at);
}

HWY_INLINE Complexes sum_of(Complexes a, Complexes b) { return {a.real + b.real, a.imaginary + b.imaginary}; }
HWY_INLINE Complexes difference_of(Complexes a, Complexes b) { return {a.real - b.real, a.imaginary - b.imaginary}; }

HWY_INLINE Complexes rotated(Complexes x, Root by) {
  return {hn::NegMulAdd(x.imaginary, doubles(by.imaginary), x.real * doubles(by.real)),
          hn::MulAdd(x.real, doubles(by.imaginary), x.imaginary * doubles(by.real))};
}

constexpr int64_t kDoubleLanes = kLanes / 2;

// The stride is whole vectors.
void split_in_four(const FourierPass pass) {
  const int64_t quarter = pass.part * pass.stride;
  const Doubles direction = doubles(pass.roots[pass.part * pass.root_step].imaginary);
  for (int64_t p = 0; p < pass.part; ++p) {
    const int64_t turn = p * pass.root_step;
    for (int64_t q = 0; q < pass.stride; q += kDoubleLanes) {
      const int64_t from = p * pass.stride + q;
      const int64_t to = 4 * p * pass.stride + q;
      const Complexes a = load_complexes(pass, from);
      const Complexes b = load_complexes(pass, from + quarter);
      const Complexes c = load_complexes(pass, from + 2 * quarter);
      const Complexes d = load_complexes(pass, from + 3 * quarter);
      const Complexes across = {(d.imaginary - b.imaginary) * direction, (b.real - d.real) * direction};
      store_complexes(pass, sum_of(sum_of(a, c), sum_of(b, d)), to);
      store_complexes(pass, rotated(sum_of(difference_of(a, c), across), pass.roots[turn]), to + pass.stride);
      store_complexes(pass, rotated(difference_of(sum_of(a, c), sum_of(b, d)), pass.roots[2 * turn]),
                      to + 2 * pass.stride);
      store_complexes(pass, rotated(difference_of(difference_of(a, c), across), pass.roots[3 * turn]),
                      to + 3 * pass.stride);
    }
  }
}

// Any radix and stride. A vector that passes the stride's end spoils only results that come later.
void split(const Machine& machine, const FourierPass pass) {
  const int64_t radix = pass.radix;
  if (radix == 4 && pass.stride % kDoubleLanes == 0) return split_in_four(pass);
  for (int64_t p = 0; p < pass.part; ++p) {
    for (int64_t k = 0; k < radix && (radix < 64 || !machine.is_stopped()); ++k) {
      for (int64_t q = 0; q < pass.stride; q += kDoubleLanes) {
        Complexes sum = load_complexes(pass, q + pass.stride * p);
        HWY_UNROLL(1)
        for (int64_t j = 1, turn = k; j < radix; ++j, turn += turn + k >= radix ? k - radix : k) {
          const Complexes x = load_complexes(pass, q + pass.stride * (p + j * pass.part));
          sum = sum_of(sum, rotated(x, pass.roots[turn * pass.part * pass.root_step]));
        }
        store_complexes(pass, rotated(sum, pass.roots[p * k * pass.root_step]), q + pass.stride * (radix * p + k));
      }
    }
  }
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {
namespace {

// The doubles in the widest vector. Long rows go alone, since their later passes fill vectors anyway.
int64_t rows_at_once(int64_t length) { return length <= 4096 ? 8 : 1; }

// e^(2 pi i numerator / length), by Taylor's series from the nearest quarter turn. Those are exact, so that what should
// be zero is.
Root root_of(int64_t numerator, int64_t length) {
  const int64_t quarters = (8 * numerator + length) / (2 * length);
  const double angle =
      static_cast<double>(4 * numerator - quarters * length) / static_cast<double>(length) * (std::numbers::pi / 2);
  Root root = {1, 1};
  for (int power = 16; power > 0; power -= 2) {
    root = {1 - root.real * angle * angle * (1.0 / (power * (power - 1))),
            1 - root.imaginary * angle * angle * (1.0 / (power * (power + 1)))};
  }
  root.imaginary *= angle;
  for (int64_t i = 0; i < quarters; ++i) root = {-root.imaginary, root.real};
  return root;
}

// Leaves the result in `from`.
void transform_rows(const Machine& machine, int64_t rows, int64_t length, const Root* roots, int64_t plane,
                    double*& from, double*& to) {
  for (int64_t size = length, factor = 2; size > 1;) {
    while (size % factor != 0) ++factor;
    const int64_t radix = size % 4 == 0 ? 4 : factor;
    PITH_SIMD(machine.cpu, split)(machine,
                                  {radix, size / radix, length / size * rows, roots, length / size, plane, from, to});
    std::swap(from, to);
    size /= radix;
  }
}

}  // namespace

int64_t fourier_scratch_bytes(int64_t length) {
  return padded_bytes<Root>(length) + 4 * padded_bytes<double>(length * rows_at_once(length));
}

void fourier(const Machine& machine, int64_t rows, int64_t length, bool inverse, const float* input, float* output,
             std::byte* scratch) {
  auto* roots = take<Root>(scratch, length);
  const int64_t plane = padded_bytes<double>(length * rows_at_once(length)) / static_cast<int64_t>(sizeof(double));
  auto* from = reinterpret_cast<double*>(scratch);
  double* to = from + 2 * plane;
  for (int64_t i = 0; i < length; ++i) roots[i] = root_of(inverse ? i : length - i, length);
  const double scale = inverse ? 1 / static_cast<double>(length) : 1;
  const int64_t most = std::min<int64_t>(rows_at_once(length), std::max(4, machine.cpu.lanes() / 2));
  for (int64_t count = 0; rows > 0; rows -= count) {
    count = std::min(rows, most);
    uint32_t complex_rows = 0;
    for (int64_t row = 0; row < count; ++row) {
      bool is_complex = false;
      for (int64_t at = row; at < length * count; at += count, input += 2) {
        from[at] = input[0];
        from[plane + at] = input[1];
        is_complex |= input[1] != 0;
      }
      complex_rows |= static_cast<uint32_t>(is_complex) << row;
    }
    transform_rows(machine, count, length, roots, plane, from, to);
    for (int64_t row = 0; row < count; ++row) {
      // A real signal's first and middle bins are real, and a zero has no sign: either would decide the sign of a
      // phase.
      if ((complex_rows >> row & 1) == 0)
        from[plane + row] = from[plane + (length % 2 == 0 ? length / 2 * count : 0) + row] = 0;
      for (int64_t at = row; at < length * count; at += count) {
        *output++ = static_cast<float>(from[at] * scale + 0.0);
        *output++ = static_cast<float>(from[plane + at] * scale + 0.0);
      }
    }
  }
}

}  // namespace pith::kernels
#endif
