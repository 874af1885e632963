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

include(${CMAKE_CURRENT_LIST_DIR}/Highway.cmake)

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

include(${CMAKE_CURRENT_LIST_DIR}/Cpuinfo.cmake)

pith_source(pthreadpool) # XNNPACK's headers include its header. None of its code is linked.

# The operating system's side of Pith's own thread pool.
pith_glob(pool "${PROJECT_SOURCE_DIR}/kernels/platform/*_pool.c")
add_library(pith_pool OBJECT ${pool})
pith_own_target(pith_pool)
target_compile_definitions(pith_pool PUBLIC PTHREADPOOL_NO_DEPRECATED_API=1)

include(${CMAKE_CURRENT_LIST_DIR}/Xnnpack.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/Prefix.cmake)

foreach(target pith_cpuinfo pith_xnnpack pith_libexif pith_liblzf)
  if(TARGET ${target})
    pith_compile_hardened(${target})
  endif()
endforeach()
