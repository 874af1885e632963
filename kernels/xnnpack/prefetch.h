// XNNPACK's x64 microkernels wait for memory on the first rows that meet a panel, and leave it idle on the rest. The
// build puts these two lines into them (cmake/Xnnpack.cmake), so that they fetch the next panels evenly meanwhile.
#pragma once

#include <stdint.h>  // NOLINT(modernize-deprecated-headers): this header is C too.

// It starts as XNNPACK's xnn_f32_minmax_params does, and is passed in its place.
struct pith_gemm_params {
  float min;
  float max;
  uintptr_t prefetch_address;
  uintptr_t prefetch_step;
};

#define PITH_PREFETCH_START                                                                             \
  uintptr_t prefetch_address = ((const struct pith_gemm_params*)(const void*)params)->prefetch_address; \
  const uintptr_t prefetch_step = ((const struct pith_gemm_params*)(const void*)params)->prefetch_step;

#define PITH_PREFETCH_STEP _mm_prefetch((const char*)(prefetch_address += prefetch_step), _MM_HINT_T1);
