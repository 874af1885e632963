#include "apps/cli/peak.h"

#include <algorithm>
#include <chrono>

#if defined(__GNUC__) && (defined(__x86_64__) || defined(__i386__))
#include <immintrin.h>
#elif defined(__GNUC__) && defined(__ARM_NEON) && defined(__ARM_FEATURE_FMA)
#include <arm_neon.h>
#endif

namespace pith::cli {
namespace {

#ifdef __i386__
constexpr int kSums = 7;
#else
constexpr int kSums = 12;
#endif

// Defines a function that spins for about a millisecond, and returns its operations. Twelve independent sums hide the
// latency of two units, and fit sixteen registers; 32-bit x86 has eight. A template could not be compiled for several
// instruction sets.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define PITH_DEFINE_SPIN(name, Vector, next_sum)                                   \
  double name() {                                                                  \
    constexpr int kSteps = 400000;                                                 \
    static volatile Vector seed;                                                   \
    const Vector x = seed;                                                         \
    Vector sums[kSums];                                                            \
    _Pragma("GCC unroll 12") for (int i = 0; i < kSums; ++i) sums[i] = seed;       \
    for (int step = 0; step < kSteps; ++step) {                                    \
      _Pragma("GCC unroll 12") for (int i = 0; i < kSums; ++i) sums[i] = next_sum; \
    }                                                                              \
    _Pragma("GCC unroll 12") for (int i = 0; i < kSums; ++i) seed = sums[i];       \
    return 2.0 * kSums * kSteps * sizeof(Vector) / sizeof(float);                  \
  }
// NOLINTEND(bugprone-macro-parentheses)

using Spin = double (*)();

#if defined(__GNUC__) && (defined(__x86_64__) || defined(__i386__))
__attribute__((target("avx512f"))) PITH_DEFINE_SPIN(spin_avx512, __m512, _mm512_fmadd_ps(sums[i], x, x))
    __attribute__((target("avx2,fma"))) PITH_DEFINE_SPIN(spin_avx2, __m256, _mm256_fmadd_ps(sums[i], x, x))
        __attribute__((target("sse2"))) PITH_DEFINE_SPIN(spin_sse2, __m128, _mm_add_ps(_mm_mul_ps(sums[i], x), x)) Spin
    spin_for(std::string_view isa) {
  return isa == "AVX-512" ? spin_avx512 : isa == "AVX2" ? spin_avx2 : spin_sse2;
}
#elif defined(__GNUC__) && defined(__ARM_NEON) && defined(__ARM_FEATURE_FMA)
PITH_DEFINE_SPIN(spin_neon, float32x4_t, vfmaq_f32(sums[i], x, x))
Spin spin_for(std::string_view) { return spin_neon; }
#else
Spin spin_for(std::string_view) { return nullptr; }
#endif

}  // namespace

double peak_gflops(std::string_view isa) {
  constexpr int kTries = 20;
  const Spin spin = spin_for(isa);
  double best = 0;
  for (int i = 0; spin != nullptr && i < kTries; ++i) {
    const auto start = std::chrono::steady_clock::now();
    const double operations = spin();
    best = std::max(
        best, operations / std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

}  // namespace pith::cli
