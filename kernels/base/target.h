// What this build is for. Each macro is 0 or 1.
#pragma once

#if defined(__x86_64__) || defined(_M_X64)
#define PITH_X64 1
#else
#define PITH_X64 0
#endif

#if PITH_X64 || defined(__i386__) || defined(_M_IX86)
#define PITH_X86 1  // Of either width.
#else
#define PITH_X86 0
#endif

#if defined(__aarch64__) || defined(_M_ARM64)
#define PITH_ARM64 1
#else
#define PITH_ARM64 0
#endif

#define PITH_ARMV7 (!PITH_X86 && !PITH_ARM64)
