// The lines that the build puts into XNNPACK's x86 microkernels (cmake/Xnnpack.cmake).
#pragma once

#include <stdint.h>  // NOLINT(modernize-deprecated-headers): this header is C too.

// It starts as XNNPACK's xnn_f32_minmax_params does, and is passed in its place.
struct pith_gemm_params {
  float min;
  float max;
  uintptr_t prefetch_address;
  uintptr_t prefetch_step;
  uintptr_t weights_rewind;  // Bytes, as the next. See PITH_NEXT_TILE.
  uintptr_t input_step;
  uint8_t needs_max;  // The bound that this instruction applies, here the lower one, is finite.
  uint8_t needs_min;
};

// Stands before each instruction of the clamp. In a shallow layer those take as long as several steps of the depth.
#define PITH_IF_NEEDED(instruction) if (((const struct pith_gemm_params*)(const void*)params)->needs_##instruction)

// A microkernel waits for memory on the first rows that meet a panel, and leaves it idle on the rest. With these two it
// fetches the next panels evenly meanwhile.
#define PITH_PREFETCH_START                                                                             \
  uintptr_t prefetch_address = ((const struct pith_gemm_params*)(const void*)params)->prefetch_address; \
  const uintptr_t prefetch_step = ((const struct pith_gemm_params*)(const void*)params)->prefetch_step;

#define PITH_PREFETCH_STEP _mm_prefetch((const char*)(prefetch_address += prefetch_step), _MM_HINT_T1);

// Passes over a tap that lies in the padding for every row of the tile. On a small map, that is most of the taps of a
// dilated layer. It stands where `a` has just moved past the tap's pointers.
#define PITH_SKIP_PADDING(mr, nr)             \
  if XNN_UNLIKELY (a0 == zero) {              \
    int row = (mr);                           \
    while (row > 0 && a[-row] == zero) --row; \
    if (row == 0) {                           \
      w += kc / sizeof(float) * (nr);         \
      p -= (mr) * sizeof(void*);              \
      continue;                               \
    }                                         \
  }

// Stands at the end of the loop over panels. With these two figures above zero, that loop stays with one panel and goes
// down the rows instead. A shallow layer of NR outputs otherwise spends a fifth of its time entering the microkernel.
#define PITH_NEXT_TILE                                                                                        \
  w = (const float*)((const char*)w - ((const struct pith_gemm_params*)(const void*)params)->weights_rewind); \
  a_offset += ((const struct pith_gemm_params*)(const void*)params)->input_step;
