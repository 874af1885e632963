// The lines that the build puts into XNNPACK's kernels for blocks of 4-bit weights (cmake/XnnpackArm.cmake).
//
// As they come, they round the weights' scales to bfloat16, know no zero points, and give a whole row of the input one
// scale. With these they read Pith's panels (narrow/panels.h) and groups (narrow/rounded_product.h), and lose nothing.
// What XNNPACK calls a block is then a group. The sums of products are its own.
#pragma once

#include <arm_neon.h>
#include <stdint.h>  // NOLINT(modernize-deprecated-headers): this header is C too.
#include <xnnpack/microparams.h>

// As ListForm.
struct pith_list_form {
  size_t bytes;
  int32_t shift;
  uint32_t base;
};

// It is passed in the place of its first member.
struct pith_nibble_params {
  struct xnn_f32_qb4w_minmax_params stock;
  size_t block_depth;
  struct pith_list_form scales;
  struct pith_list_form zero_points;
};

// A RoundedGroup, in bytes.
enum { kPithGroupScale = 36, kPithGroupTotal = 40, kPithGroupBytes = 44 };

#ifndef __cplusplus

struct pith_numbers {
  float32x4_t x0123, x4567, x89AB, xCDEF;
};

static inline float32x4_t pith_decode(const struct pith_list_form* form, const int16_t* codes) {
  const uint32x4_t bits = vreinterpretq_u32_s32(vshlq_s32(vmovl_s16(vld1_s16(codes)), vdupq_n_s32(form->shift)));
  return vreinterpretq_f32_u32(
      vaddq_u32(vandq_u32(bits, vdupq_n_u32(0x80000000U | 0x7FFFU << form->shift)), vdupq_n_u32(form->base)));
}

// Reads a number for each of a panel's outputs, and returns what follows them.
static inline const void* pith_read_numbers(const struct pith_list_form* form, const void* list,
                                            struct pith_numbers* to) {
  const float* floats = list;
  const int16_t* codes = list;
  if (form->bytes == 4) {
    *to =
        (struct pith_numbers){vld1q_f32(floats), vld1q_f32(floats + 4), vld1q_f32(floats + 8), vld1q_f32(floats + 12)};
    return floats + 16;
  }
  *to = (struct pith_numbers){pith_decode(form, codes), pith_decode(form, codes + 4), pith_decode(form, codes + 8),
                              pith_decode(form, codes + 12)};
  return codes + 16;
}

// Before the loop over the groups.
#define PITH_START_PANEL                                                                        \
  const struct pith_nibble_params* own = (const struct pith_nibble_params*)(const void*)params; \
  struct pith_numbers scales = {0};                                                             \
  struct pith_numbers zero_points = {0};                                                        \
  size_t block_end = 0;

// At the top of that loop.
#define PITH_START_GROUP                                                                        \
  if (kb == block_end) {                                                                        \
    block_end += own->block_depth;                                                              \
    w = pith_read_numbers(&own->scales, w, &scales);                                            \
    if (own->zero_points.bytes != 0) w = pith_read_numbers(&own->zero_points, w, &zero_points); \
  }

// A row's pointer has just passed the group's values. The sums are 16 times too large, as the nibbles were the high
// ones.
#define PITH_GROUP_NUMBER(row, offset) (*(const float*)(const void*)(a##row - bl + (offset)))
#define PITH_ADD_GROUP(row, columns)                                                                          \
  vout##row##columns = vfmaq_f32(                                                                             \
      vout##row##columns, scales.columns,                                                                     \
      vfmsq_f32(vmulq_n_f32(vcvtq_n_f32_s32(vacc##row##columns, 4), PITH_GROUP_NUMBER(row, kPithGroupScale)), \
                zero_points.columns, vdupq_n_f32(PITH_GROUP_NUMBER(row, kPithGroupTotal))));
#define PITH_END_GROUP(row) a##row += kPithGroupBytes - bl;

#endif
