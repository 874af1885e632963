// This is compiled with cpuinfo, whose own decoders it calls. cpuinfo_initialize() gives up before it gets to them if
// it cannot read /proc/cpuinfo.
#include "kernels/platform/processor.h"

#include <cpuinfo.h>

#if CPUINFO_ARCH_X86 || CPUINFO_ARCH_X86_64

#include <x86/api.h>
#include <x86/cpuid.h>

// These take the place of cpuinfo's 4 kB that tidy the processor's name, which nothing reads.
uint32_t cpuinfo_x86_normalize_brand_string(const char raw_name[48], char normalized_name[48]) {
  return normalized_name[0] = 0;
}

uint32_t cpuinfo_x86_format_package_name(enum cpuinfo_vendor vendor, const char normalized_brand_string[48],
                                         char package_name[CPUINFO_PACKAGE_NAME_MAX]) {
  return package_name[0] = 0;
}

void pith_ask_processor(struct pith_processor* processor) {
  const uint32_t extended = UINT32_C(0x80000000);
  const uint32_t last_leaf = cpuid(0).eax;
  const struct cpuinfo_x86_isa isa = cpuinfo_x86_detect_isa(
      cpuid(1), cpuid(extended + 1), last_leaf, cpuid(extended).eax, cpuinfo_vendor_unknown, cpuinfo_uarch_unknown);
  *processor = (struct pith_processor){.has_avx2 = isa.avx2 && isa.fma3 && isa.bmi2 && isa.f16c,
                                       .has_avx512 = isa.avx512f && isa.avx512vl && isa.avx512dq && isa.avx512bw,
                                       .has_avx_vnni = isa.avxvnni,
                                       .has_avx512_vnni = isa.avx512vnni,
                                       .is_hybrid = last_leaf >= 7 && (cpuidex(7, 0).edx >> 15 & 1) != 0};
}

#elif defined(_WIN32)

void pith_ask_processor(struct pith_processor* processor) {
  *processor = (struct pith_processor){.has_sdot = cpuinfo_has_arm_neon_dot(), .has_i8mm = cpuinfo_has_arm_i8mm()};
}

#elif CPUINFO_ARCH_ARM64

#include <arm/api.h>
#include <sys/auxv.h>

void pith_ask_processor(struct pith_processor* processor) {
  enum { kCpuid = 1 << 11, kSdot = 1 << 20, kI8mm = 1 << 13 };  // Linux's bits, which old C libraries do not name.
  const unsigned long features = getauxval(AT_HWCAP);
  uint64_t midr = 0;
  if ((features & kCpuid) != 0) __asm__("mrs %0, midr_el1" : "=r"(midr));
  enum cpuinfo_vendor vendor = cpuinfo_vendor_unknown;
  enum cpuinfo_uarch uarch = cpuinfo_uarch_unknown;
  cpuinfo_arm_decode_vendor_uarch((uint32_t)midr, &vendor, &uarch);
  *processor = (struct pith_processor){
      .has_sdot = (features & kSdot) != 0, .has_i8mm = (getauxval(AT_HWCAP2) & kI8mm) != 0, .arm_uarch = uarch};
}

#else

#include <sys/auxv.h>

void pith_ask_processor(struct pith_processor* processor) {
  enum { kNeonAndVfpv4 = 1 << 12 | 1 << 16, kSdot = 1 << 24 };  // Linux's bits, which old C libraries do not name.
  const unsigned long features = getauxval(AT_HWCAP);
  // A 32-bit program cannot read the core's number. AT_HWCAP2 has only ARMv8's features, and the usual core with none
  // of them is the A7.
  *processor =
      (struct pith_processor){.lacks_vfpv4 = (features & kNeonAndVfpv4) != kNeonAndVfpv4,
                              .has_sdot = (features & kSdot) != 0,
                              .arm_uarch = getauxval(AT_HWCAP2) == 0 ? cpuinfo_uarch_cortex_a7 : cpuinfo_uarch_unknown};
}

#endif
