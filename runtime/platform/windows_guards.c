/* What code calls that was compiled for Control Flow Guard and with a stack protector. Microsoft's C library has these;
 * MinGW's before version 11 does not, and GCC's libssp would make the DLL import advapi32. */
#include <stdint.h>
#include <windows.h>

/* Indirect calls go through these pointers. In a guarded process, the loader replaces them with its own checks. */
__attribute__((naked)) static void allow_call(void) { __asm__("ret"); }
__attribute__((section(".00cfg"))) void (*const __guard_check_icall_fptr)(void) = allow_call;

#ifdef __x86_64__
__attribute__((naked)) static void make_call(void) { __asm__("jmp *%rax"); }
__attribute__((section(".00cfg"))) void (*const __guard_dispatch_icall_fptr)(void) = make_call;
#endif

/* The loader makes the canary random if it finds this value, at the place that the load configuration names. */
#define UNSET_CANARY (sizeof(void*) == 8 ? (uintptr_t)0x2B992DDFA232 : 0xBB40E64E)
uintptr_t __stack_chk_guard = UNSET_CANARY;

/* For an app that links the static library, and has no load configuration that names it. */
__attribute__((constructor)) static void set_canary(void) {
  LARGE_INTEGER ticks;
  QueryPerformanceCounter(&ticks);
  if (__stack_chk_guard == UNSET_CANARY)
    __stack_chk_guard ^= (uintptr_t)ticks.QuadPart ^ (uintptr_t)&ticks ^ ((uintptr_t)&__stack_chk_guard << 12);
}

/* Microsoft's __fastfail, which ends the process past any exception handler. */
__attribute__((noreturn)) void __stack_chk_fail(void) {
#ifdef __aarch64__
  __asm__ volatile("mov w0, %0\n brk 0xF003" : : "i"(FAST_FAIL_STACK_COOKIE_CHECK_FAILURE));
#else
  __asm__ volatile("int $0x29" : : "c"(FAST_FAIL_STACK_COOKIE_CHECK_FAILURE));
#endif
  __builtin_trap();
}
