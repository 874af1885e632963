# Targets for the third-party libraries. Their own build scripts are not used, so that they download nothing, install
# nothing and add no option or target to a project that includes Pith.
include(${CMAKE_CURRENT_LIST_DIR}/Sources.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/Flatc.cmake)

macro(pith_header_library name headers)
  pith_source(${name})
  add_library(pith_${name} INTERFACE)
  target_include_directories(pith_${name} SYSTEM INTERFACE "${${name}_source}/${headers}")
endmacro()

pith_header_library(flatbuffers include)
target_compile_definitions(pith_flatbuffers INTERFACE FLATBUFFERS_LOCALE_INDEPENDENT=0)
pith_build_flatc()

pith_header_library(xxhash .)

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

if(PITH_BUILD_TOOLS)
  pith_header_library(protozero include)
  pith_header_library(ordered_map include)
  pith_header_library(cli11 include)
  pith_header_library(json include)
  pith_header_library(stb .)
  pith_header_library(rapidjson include)
  # Its release has an assignment to a constant member that nothing calls, and that today's compilers refuse.
  file(READ "${rapidjson_source}/include/rapidjson/document.h" text)
  string(REPLACE "{ s = rhs.s; length = rhs.length; }" "= delete;" text "${text}")
  file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/generated/mended/rapidjson/document.h" CONTENT "@text@" @ONLY)
  target_include_directories(pith_rapidjson SYSTEM BEFORE INTERFACE
    "${PROJECT_BINARY_DIR}/generated/mended" "${rapidjson_source}/include/rapidjson")
  include(${CMAKE_CURRENT_LIST_DIR}/Exif.cmake)
  pith_source(liblzf) # For compressed PCD files.
  add_library(pith_liblzf STATIC "${liblzf_source}/lzf_d.c")
  target_include_directories(pith_liblzf SYSTEM PUBLIC "${liblzf_source}")
  target_compile_options(pith_liblzf PRIVATE ${pith_silence})
endif()
if(PITH_BUILD_TESTS)
  pith_header_library(doctest .)
endif()

pith_source(cpuinfo)
if(WIN32)
  set(folders x86 x86/cache x86/windows)
elseif(pith_family STREQUAL "x86")
  set(folders x86 x86/cache x86/linux linux)
else()
  set(folders arm arm/linux linux)
endif()
list(TRANSFORM folders REPLACE ".+" "${cpuinfo_source}/src/\\0/*.c")
file(GLOB sources "${cpuinfo_source}/src/*.c" ${folders})
list(FILTER sources EXCLUDE REGEX "/(mock[a-z]*|aarch32-isa|tlb)\\.c$")
add_library(pith_cpuinfo OBJECT ${sources})
target_include_directories(pith_cpuinfo SYSTEM PUBLIC "${cpuinfo_source}/include" PRIVATE "${cpuinfo_source}/src")
target_compile_definitions(pith_cpuinfo PRIVATE CPUINFO_LOG_LEVEL=0 _GNU_SOURCE)
target_compile_options(pith_cpuinfo PRIVATE ${pith_silence} $<$<NOT:$<BOOL:${MSVC}>>:-Os>)
if(MINGW)
  target_compile_options(pith_cpuinfo PRIVATE "-Dmax(a,b)=((a)>(b)?(a):(b))") # MinGW's headers withhold it.
  target_compile_definitions(pith_cpuinfo PRIVATE __USE_MINGW_ANSI_STDIO=0) # Its one snprintf would link 20 kB.
endif()

pith_source(pthreadpool) # XNNPACK's headers include its header. None of its code is linked.

# The operating system's side of Pith's own thread pool.
pith_glob(pool "${PROJECT_SOURCE_DIR}/kernels/platform/*_pool.c")
add_library(pith_pool OBJECT ${pool})
pith_own_target(pith_pool)
target_compile_definitions(pith_pool PUBLIC PTHREADPOOL_NO_DEPRECATED_API=1)

include(${CMAKE_CURRENT_LIST_DIR}/Xnnpack.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/Prefix.cmake)
