/* What a newer system's headers, C++ library and unwinder use of glibc, and version 2.28 lacks. These are private to
 * each binary that cmake/Glibc.cmake links. Anything else that is missing fails the link. */
#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

/* Of 2.32. Zero promises nothing, so reference counts stay atomic. */
char __libc_single_threaded = 0;

/* Of 2.36, for std::random_device. */
uint32_t arc4random(void) {
  uint32_t number = 0;
  if (getentropy(&number, sizeof(number)) != 0) abort();
  return number;
}

#if __GLIBC_PREREQ(2, 35) && !defined(__arm__)
static int find_unwind_table(struct dl_phdr_info* object, size_t size, void* address_then_table) {
  void** slot = address_then_table;
  void* table = NULL;
  int holds_address = 0;
  for (const ElfW(Phdr)* segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum; ++segment) {
    const uintptr_t start = object->dlpi_addr + segment->p_vaddr;
    if (segment->p_type == PT_GNU_EH_FRAME) table = (void*)start;
    if (segment->p_type == PT_LOAD && (uintptr_t)*slot - start < segment->p_memsz) holds_address = 1;
  }
  if (holds_address) *slot = table;
  return holds_address;
}

/* Of 2.35. The unwinder reads only this field. 32-bit Arm's has tables of another kind. */
int _dl_find_object(void* address, struct dl_find_object* result) {
  *result = (struct dl_find_object){.dlfo_eh_frame = address};
  return dl_iterate_phdr(find_unwind_table, &result->dlfo_eh_frame) != 0 ? 0 : -1;
}
#endif

#if __GLIBC_PREREQ(2, 38)
/* The headers rename these to C23's, which differ only in also reading "0b". */
#define OLD_NAME(Result, name)                                            \
  Result old_##name(const char*, char**, int) __asm__(#name);             \
  Result new_##name(const char*, char**, int) __asm__("__isoc23_" #name); \
  Result new_##name(const char* text, char** end, int base) { return old_##name(text, end, base); }
OLD_NAME(long, strtol)
OLD_NAME(long long, strtoll)
OLD_NAME(unsigned long, strtoul)
OLD_NAME(unsigned long long, strtoull)
#endif
