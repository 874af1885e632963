// What the processor says of itself. This needs no file, so it holds in a sandbox that hides /proc.
#pragma once

#include <stdbool.h>  // NOLINT(modernize-deprecated-headers): this header is C too.

#ifdef __cplusplus
extern "C" {
#endif

struct pith_processor {
  bool has_avx2;    // With FMA, BMI2 and F16C.
  bool has_avx512;  // F, VL, DQ and BW.
  bool has_avx_vnni;
  bool has_avx512_vnni;
  bool is_hybrid;  // Intel's performance and efficiency cores together.
  bool lacks_vfpv4;
  bool has_sdot;
  bool has_i8mm;
  int arm_uarch;  // A cpuinfo_uarch, for when cpuinfo cannot name the core. It may be unknown too.
};

// Call cpuinfo_initialize() first. That need not succeed.
void pith_ask_processor(struct pith_processor* processor);

#ifdef __cplusplus
}
#endif
