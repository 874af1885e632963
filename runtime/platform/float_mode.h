#pragma once

#include <cstdint>

#if defined(__x86_64__) || defined(_M_X64)
#include <xmmintrin.h>
#endif

namespace pith::runtime {

// While it lives, this thread rounds to nearest, traps nothing and flushes denormals. Afterwards the caller has its own
// modes and flags back.
class FloatMode {
 public:
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;

#if defined(__x86_64__) || defined(_M_X64)
  FloatMode() : saved_(_mm_getcsr()) { _mm_setcsr(kMaskAllFlushDenormals); }
  ~FloatMode() { _mm_setcsr(saved_); }

 private:
  static constexpr unsigned kMaskAllFlushDenormals = 0x9FC0;
  unsigned saved_;
#else
  FloatMode() {
    __asm__ volatile("mrs %0, fpcr\n mrs %1, fpsr" : "=r"(control_), "=r"(flags_));
    __asm__ volatile("msr fpcr, %0" : : "r"(kFlushDenormals) : "memory");
  }
  ~FloatMode() { __asm__ volatile("msr fpcr, %0\n msr fpsr, %1" : : "r"(control_), "r"(flags_) : "memory"); }

 private:
  static constexpr uint64_t kFlushDenormals = uint64_t{1} << 24;
  uint64_t control_ = 0;
  uint64_t flags_ = 0;
#endif
};

}  // namespace pith::runtime
