// A thread's floating-point modes and flags, and the hint that it is spinning: the few registers and instructions that
// each architecture spells differently.
#pragma once

#include <cstdint>

#include "kernels/base/target.h"

#if PITH_X86
#include <xmmintrin.h>
#elif defined(_MSC_VER) && !defined(__clang__)
#include <intrin.h>
#endif

namespace pith::kernels {

// Each architecture has:
//
//   float_state(), set_float_state()    All the modes and flags.
//   plain_float_state(flushes)          Rounds to nearest and traps nothing, with no flag raised.
//   pause_spinning()

#if PITH_X64

using FloatState = unsigned;
inline FloatState float_state() { return _mm_getcsr(); }
inline void set_float_state(FloatState state) { _mm_setcsr(state); }
constexpr FloatState plain_float_state(bool flushes) { return flushes ? 0x9FC0 : 0x1F80; }

#elif PITH_X86

// The C library and conversions of 64-bit integers use the x87 unit here. Hosts written in Delphi unmask its traps, and
// Direct3D 9 cuts its precision.
struct FloatState {
  unsigned sse;
  uint16_t x87_control;
  uint16_t x87_flags;
};

struct X87Environment {
  uint32_t control;
  uint32_t status;
  uint32_t rest[5];
};

inline FloatState float_state() {
  uint16_t control = 0;
  uint16_t status = 0;
#ifdef __GNUC__
  __asm__ volatile("fnstcw %0\n fnstsw %1" : "=m"(control), "=m"(status));
#else
  __asm fnstcw control;
  __asm fnstsw status;
#endif
  return {_mm_getcsr(), control, status};
}

inline void set_float_state(FloatState state) {
  constexpr uint32_t kFlags = 0x80FF;  // The rest of the status word has the top of the register stack.
  X87Environment environment;
#ifdef __GNUC__
  __asm__ volatile("fnstenv %0" : "=m"(environment));
#else
  __asm fnstenv environment;
#endif
  environment.control = state.x87_control;
  environment.status = (environment.status & ~kFlags) | (state.x87_flags & kFlags);
#ifdef __GNUC__
  __asm__ volatile("fldenv %0" : : "m"(environment) : "memory");
#else
  __asm fldenv environment;
#endif
  _mm_setcsr(state.sse);
}

constexpr FloatState plain_float_state(bool flushes) { return {flushes ? 0x9FC0U : 0x1F80U, 0x037F, 0}; }

#elif PITH_ARM64

struct FloatState {
  uint64_t control;
  uint64_t flags;
};

#if defined(_MSC_VER) && !defined(__clang__)
inline FloatState float_state() {
  return {static_cast<uint64_t>(_ReadStatusReg(ARM64_FPCR)), static_cast<uint64_t>(_ReadStatusReg(ARM64_FPSR))};
}
inline void set_float_state(FloatState state) {
  _WriteStatusReg(ARM64_FPCR, static_cast<int64_t>(state.control));
  _WriteStatusReg(ARM64_FPSR, static_cast<int64_t>(state.flags));
}
#else
inline FloatState float_state() {
  FloatState state = {};
  __asm__ volatile("mrs %0, fpcr\n mrs %1, fpsr" : "=r"(state.control), "=r"(state.flags));
  return state;
}
inline void set_float_state(FloatState state) {
  __asm__ volatile("msr fpcr, %0\n msr fpsr, %1" : : "r"(state.control), "r"(state.flags) : "memory");
}
#endif
constexpr FloatState plain_float_state(bool flushes) { return {flushes ? 1U << 24 : 0, 0}; }

#else

// It rules only scalar code. ARMv7's NEON always rounds to nearest and flushes denormals.
using FloatState = uint32_t;
inline FloatState float_state() {
  FloatState state = 0;
  __asm__ volatile("vmrs %0, fpscr" : "=r"(state));
  return state;
}
inline void set_float_state(FloatState state) { __asm__ volatile("vmsr fpscr, %0" : : "r"(state) : "memory"); }
constexpr FloatState plain_float_state(bool flushes) { return flushes ? 1U << 24 : 0; }

#endif

inline void pause_spinning() {
#if PITH_X86
  _mm_pause();
#elif defined(_MSC_VER) && !defined(__clang__)
  __yield();
#else
  __asm__ volatile("yield");
#endif
}

}  // namespace pith::kernels
