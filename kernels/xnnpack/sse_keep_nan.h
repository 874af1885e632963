// Included ahead of XNNPACK's SSE microkernels. They clamp with min(value, bound), and SSE returns the second operand
// when either is NaN; swapping the operands lets NaN through, as the wider kernels do.
#pragma once

#include <immintrin.h>

#define _mm_min_ps(value, bound) (_mm_min_ps)(bound, value)  // NOLINT(bugprone-reserved-identifier)
#define _mm_max_ps(value, bound) (_mm_max_ps)(bound, value)  // NOLINT(bugprone-reserved-identifier)
