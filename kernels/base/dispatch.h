// Chooses between the copies of a function that Highway compiled, one for each instruction set.
#pragma once

#include <hwy/detect_compiler_arch.h>

#include "kernels/base/cpu.h"

#if HWY_ARCH_X86
#define PITH_SIMD(cpu, function)                                 \
  ((cpu).isa == ::pith::kernels::Isa::kAvx512 ? N_AVX3::function \
   : (cpu).isa == ::pith::kernels::Isa::kAvx2 ? N_AVX2::function \
                                              : N_SSE2::function)
#else
#define PITH_SIMD(cpu, function) (static_cast<void>(cpu), HWY_NAMESPACE::function)
#endif
