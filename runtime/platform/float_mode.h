#pragma once

#include <cstdint>

#if defined(__x86_64__) || defined(_M_X64)
#include <xmmintrin.h>
#endif

namespace pith::runtime {

enum class Denormals : uint8_t { kFlush, kKeep };

// While it lives, this thread rounds to nearest, traps nothing, and flushes denormals or not. Afterwards the caller has
// its own modes and flags back.
class FloatMode {
 public:
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;

#if defined(__x86_64__) || defined(_M_X64)
  explicit FloatMode(Denormals denormals = Denormals::kFlush) : saved_(_mm_getcsr()) {
    _mm_setcsr(kMaskAll | (denormals == Denormals::kFlush ? kFlushDenormals : 0));
  }
  ~FloatMode() { _mm_setcsr(saved_); }

 private:
  static constexpr unsigned kMaskAll = 0x1F80;
  static constexpr unsigned kFlushDenormals = 0x8040;
  unsigned saved_;
#else
  explicit FloatMode(Denormals denormals = Denormals::kFlush) {
    __asm__ volatile("mrs %0, fpcr\n mrs %1, fpsr" : "=r"(control_), "=r"(flags_));
    __asm__ volatile("msr fpcr, %0" : : "r"(denormals == Denormals::kFlush ? kFlushDenormals : 0) : "memory");
  }
  ~FloatMode() { __asm__ volatile("msr fpcr, %0\n msr fpsr, %1" : : "r"(control_), "r"(flags_) : "memory"); }

 private:
  static constexpr uint64_t kFlushDenormals = uint64_t{1} << 24;
  uint64_t control_ = 0;
  uint64_t flags_ = 0;
#endif
};

}  // namespace pith::runtime
