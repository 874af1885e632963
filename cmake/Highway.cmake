# Highway, the SIMD library of Pith's own kernels, and the instruction sets that it compiles them for.
pith_header_library(highway .)
if(pith_family STREQUAL "x86")
  set(sets "HWY_AVX3|HWY_AVX2|HWY_SSE2")
  if(pith_architecture STREQUAL "x86")
    # Highway would allow nothing past SSE4 in 32 bits. AVX-512 stays out, since it has only 8 registers there.
    set(sets "HWY_AVX2|HWY_SSE2")
    target_compile_definitions(pith_highway INTERFACE HWY_BROKEN_TARGETS=0)
  endif()
  target_compile_definitions(pith_highway INTERFACE HWY_DISABLE_PCLMUL_AES HWY_COMPILE_ALL_ATTAINABLE
    "HWY_DISABLED_TARGETS=~(${sets})" HWY_BASELINE_TARGETS=HWY_SSE2)
else()
  target_compile_definitions(pith_highway INTERFACE HWY_COMPILE_ONLY_STATIC HWY_BASELINE_TARGETS=HWY_NEON_WITHOUT_AES)
endif()
if(pith_architecture STREQUAL "armv7")
  set(pith_neon -march=armv7-a -mfpu=neon-vfpv4) # Highway needs the fused multiply-add.
  target_compile_options(pith_highway INTERFACE ${pith_neon})
  if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
    # As on x86, the hot loops say how they are unrolled. The compiler's copies of the others would fill a small board.
    target_compile_options(pith_highway INTERFACE -mllvm=-unroll-runtime=false -mllvm=-unroll-allow-partial=false
      -mllvm=-unroll-allow-peeling=false -mllvm=-enable-epilogue-vectorization=false -mllvm=-force-vector-interleave=1
      -mllvm=-tail-dup-placement=false -mllvm=-unswitch-threshold=0)
  endif()
endif()
# Highway turns its assertions on in sanitized and debug builds, and they call a part of it that is not linked.
if(PITH_SANITIZE OR MSVC)
  target_compile_definitions(pith_highway INTERFACE HWY_IS_DEBUG_BUILD=0)
endif()
