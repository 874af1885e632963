#include "kernels/base/denormals.h"

#if PITH_ARMV7
#include <algorithm>
#include <cmath>

#include "kernels/base/scalar.h"
#include "kernels/tensor/unary_scalar.h"

namespace pith::kernels {
namespace {

// Whether a flushed step on the way from or to that number could show in a float's 24 bits.
bool is_tiny(double number) { return number != 0 && std::fabs(number) < 0x1p-100; }

// vectors(first, count, results) may write whole vectors. mend(i, result) is for one element. Both may read `output`.
template <typename Vectors, typename Mend>
void compute(int64_t count, float* output, const Vectors& vectors, const Mend& mend) {
  constexpr FloatState kFlushed = 0x88;  // The flags of an input denormal and of underflow.
  constexpr int64_t kChunk = 256;
  float results[kChunk + kSlack / sizeof(float)];
  for (int64_t first = 0; first < count; first += kChunk) {
    const int64_t size = std::min(kChunk, count - first);
    set_float_state(float_state() & ~kFlushed);
    vectors(first, size, results);
    if ((float_state() & kFlushed) != 0) {
      for (int64_t i = 0; i < size; ++i) mend(first + i, results[i]);
    }
    std::copy_n(results, size, output + first);
  }
}

double combined(BinaryKind kind, double a, double b) {
  using enum BinaryKind;
  switch (kind) {
    case kAdd: return a + b;
    case kSub: return a - b;
    case kMul: return a * b;
    case kDiv: return a / b;
    case kMin: return minimum(a, b);
    case kMax: return maximum(a, b);
    case kPRelu: return a < 0 ? a * b : a;
    case kPow: return std::pow(a, b);
    case kEqual: return a == b ? 1 : 0;
    case kLess: return a < b ? 1 : 0;
    case kLessOrEqual: return a <= b ? 1 : 0;
    default: break;
  }
  const double remainder = std::fmod(a, b);
  if (kind == kFmod) return remainder;
  return remainder == 0 ? std::copysign(0.0, b) : (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

}  // namespace

void activate_with_denormals(void (*kernel)(const Activation&, Block, const float*, const float*, float*),
                             const Activation& function, Block block, const float* input, const float* residual,
                             float* output) {
  for (int64_t row = 0, at = 0; row < block.rows; ++row, at += block.stride) {
    compute(
        block.columns, output + at,
        [&](int64_t first, int64_t count, float* results) {
          kernel(function, {1, count, 0}, input + at + first, residual != nullptr ? residual + at + first : nullptr,
                 results);
        },
        [&](int64_t i, float& result) {
          const float x = residual != nullptr ? input[at + i] + residual[at + i] : input[at + i];
          const double exact = evaluate(function, x);
          if (is_tiny(x) || is_tiny(exact)) result = static_cast<float>(exact);
        });
  }
}

void combine_with_denormals(void (*kernel)(const RunStep&, int64_t, const float*, const float*, const float*, float*),
                            const RunStep& step, int64_t count, const float* a, const float* b, float* output) {
  compute(
      count, output,
      [&](int64_t first, int64_t size, float* results) { kernel(step, size, a + first, b + first, nullptr, results); },
      [&](int64_t i, float& result) {
        const double exact = combined(step.kind, a[i], b[i]);
        if (is_tiny(a[i]) || is_tiny(b[i]) || is_tiny(exact)) result = static_cast<float>(exact);
      });
}

}  // namespace pith::kernels
#endif
