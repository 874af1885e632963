# Highway, the SIMD library of Pith's own kernels, and the instruction sets that it compiles them for.
pith_header_library(highway .)
if(pith_family STREQUAL "x86")
  target_compile_definitions(pith_highway INTERFACE HWY_DISABLE_PCLMUL_AES HWY_COMPILE_ALL_ATTAINABLE
    "HWY_DISABLED_TARGETS=~(HWY_AVX3|HWY_AVX2|HWY_SSE2)" HWY_BASELINE_TARGETS=HWY_SSE2)
else()
  target_compile_definitions(pith_highway INTERFACE HWY_COMPILE_ONLY_STATIC HWY_BASELINE_TARGETS=HWY_NEON_WITHOUT_AES)
endif()
# Highway turns its assertions on in sanitized and debug builds, and they call a part of it that is not linked.
if(PITH_SANITIZE OR MSVC)
  target_compile_definitions(pith_highway INTERFACE HWY_IS_DEBUG_BUILD=0)
endif()
