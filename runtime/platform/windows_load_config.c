/* The load configuration, which shows Windows' loader a binary's stack canary and its table of call targets. The linker
 * finds it by its name. The layout is that of "Load Configuration Layout" in Microsoft's PE format, up to GuardFlags.
 */
#include <stddef.h>
#include <stdint.h>

/* Of windows_guards.c. */
extern uintptr_t __stack_chk_guard;
extern void (*const __guard_check_icall_fptr)(void);
extern void (*const __guard_dispatch_icall_fptr)(void);

/* Of the linker. The last two are numbers, given as addresses. */
extern const char __guard_fids_table[], __guard_fids_count[], __guard_flags[];

struct load_config {
  uint32_t size;
  uint32_t unused_words[7];
  uintptr_t unused_pointers[7];
  uintptr_t* security_cookie;
  uintptr_t unused_handler_table[2];
  void (*const* check_function)(void);
  void (*const* dispatch_function)(void);
  const char* function_table;
  const char* function_count;
  const char* flags;
};
_Static_assert(offsetof(struct load_config, flags) == (sizeof(void*) == 8 ? 144 : 88), "the offset of GuardFlags");

const struct load_config _load_config_used = {
    .size = sizeof(struct load_config),
    .security_cookie = &__stack_chk_guard,
    .check_function = &__guard_check_icall_fptr,
#ifdef __x86_64__
    .dispatch_function = &__guard_dispatch_icall_fptr,
#endif
    .function_table = __guard_fids_table,
    .function_count = __guard_fids_count,
    .flags = __guard_flags,
};
