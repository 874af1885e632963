// Chooses between the copies of a function that Highway compiled, one for each instruction set.
#pragma once

#include <hwy/detect_targets.h>

#include "kernels/base/cpu.h"

// Highway leaves out a set that it knows the compiler to get wrong, such as AVX-512 with MSVC. detect_cpu() then never
// reports that set.
#if HWY_ARCH_X86 && (HWY_TARGETS & HWY_AVX3)
#define PITH_SIMD(cpu, function)                                 \
  ((cpu).isa == ::pith::kernels::Isa::kAvx512 ? N_AVX3::function \
   : (cpu).isa == ::pith::kernels::Isa::kAvx2 ? N_AVX2::function \
                                              : N_SSE2::function)
#elif HWY_ARCH_X86 && (HWY_TARGETS & HWY_AVX2)
#define PITH_SIMD(cpu, function) ((cpu).isa == ::pith::kernels::Isa::kAvx2 ? N_AVX2::function : N_SSE2::function)
#else
#define PITH_SIMD(cpu, function) (static_cast<void>(cpu), HWY_NAMESPACE::function)
#endif
