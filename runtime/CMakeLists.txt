# The table of ops follows the schema's union.
set(schema "${PROJECT_SOURCE_DIR}/format/pith.fbs")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${schema}")
file(READ "${schema}" text)
string(REGEX REPLACE ".*\nunion Op {([^}]*)}.*" "\\1" text "${text}")
string(REGEX MATCHALL "[A-Za-z0-9]+" ops "${text}")
list(JOIN ops ")\nPITH_OP(" ops)
file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/generated/runtime/op_list.inc" CONTENT "PITH_OP(${ops})\n")

pith_glob(sources *.cc)
add_library(pith_runtime OBJECT ${sources})
pith_own_target(pith_runtime FREESTANDING)
if(NOT MSVC)
  # Its heavy work is done by the kernels.
  target_compile_options(pith_runtime PRIVATE $<$<CONFIG:Release>:$<IF:$<CXX_COMPILER_ID:Clang>,-Oz,-Os>>)
endif()
target_precompile_headers(pith_runtime PRIVATE <format/pith_generated.h>)
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  # An upgrade of the C library, such as wine32 brings, dates its headers back. Ninja misses that, and Clang would refuse.
  target_compile_options(pith_runtime PRIVATE "SHELL:-Xclang -fno-pch-timestamp")
endif()
target_include_directories(pith_runtime PUBLIC include)
target_compile_definitions(pith_runtime PRIVATE PITH_VERSION="${PROJECT_VERSION}")
target_link_libraries(pith_runtime PUBLIC pith_format PRIVATE pith_xxhash)

file(GLOB_RECURSE packing_sources "${PROJECT_SOURCE_DIR}/kernels/*" "${CMAKE_CURRENT_SOURCE_DIR}/*")
set(build_digest "${PROJECT_BINARY_DIR}/generated/runtime/build_digest.h")
add_custom_command(OUTPUT "${build_digest}" DEPENDS ${packing_sources} VERBATIM
  COMMAND "${CMAKE_COMMAND}" "-DROOT=${PROJECT_SOURCE_DIR}" "-DOUTPUT=${build_digest}"
    "-DVARIANT=${pith_architecture},${Python3_FOUND}" -P "${PROJECT_SOURCE_DIR}/cmake/BuildDigest.cmake")
target_sources(pith_runtime PRIVATE "${build_digest}")
if(NOT MSVC)
  set_source_files_properties(core/digest.cc PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON) # It reads whole caches.
endif()

set(objects pith_runtime pith_kernels pith_xnnpack pith_cpuinfo pith_pool)
list(TRANSFORM objects REPLACE ".+" "$<TARGET_OBJECTS:\\0>")
set(pith_runtime_objects ${objects} PARENT_SCOPE)
set(headers "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>" "$<INSTALL_INTERFACE:include>")

add_library(pith_static STATIC ${objects} ${pith_guards_source})
add_library(pith::static ALIAS pith_static)
target_include_directories(pith_static INTERFACE ${headers})
set_target_properties(pith_static PROPERTIES EXPORT_NAME static LINKER_LANGUAGE C)
if(NOT WIN32)
  set_target_properties(pith_static PROPERTIES OUTPUT_NAME pith)
  target_link_libraries(pith_static INTERFACE m pthread)
  target_link_options(pith_static INTERFACE ${pith_errata_link_flag})
endif()

if(NOT PITH_BUILD_SHARED)
  add_library(pith INTERFACE)
  add_library(pith::pith ALIAS pith)
  target_link_libraries(pith INTERFACE pith_static)
  return()
endif()

add_library(pith SHARED ${objects})
add_library(pith::pith ALIAS pith)
target_include_directories(pith INTERFACE ${headers})
pith_export_api(pith "${CMAKE_CURRENT_SOURCE_DIR}/include/pith/pith.h" "${CMAKE_CURRENT_SOURCE_DIR}/include/pith/operators.h")
if(NOT PITH_SANITIZE)
  set_target_properties(pith PROPERTIES LINKER_LANGUAGE C)  # Nothing of the C++ library may creep in.
endif()

if(WIN32)
  set_target_properties(pith PROPERTIES RUNTIME_OUTPUT_NAME pith${pith_abi_major} PREFIX "" IMPORT_PREFIX "" IMPORT_SUFFIX .lib)
  enable_language(RC)
  configure_file(platform/windows_version.rc.in version.rc @ONLY)
  target_sources(pith PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/version.rc")
  pith_link_hardened(pith PDB bin)
  if(MINGW)
    target_link_options(pith PRIVATE -static $<$<C_COMPILER_ID:Clang>:LINKER:--icf=safe>)
    if(pith_architecture STREQUAL "x86") # For 64-bit division, which CMake's own list would take from libgcc's DLL.
      target_link_libraries(pith PRIVATE gcc)
    endif()
  endif()
else()
  set_target_properties(pith PROPERTIES VERSION ${pith_abi_major}.${PROJECT_VERSION_MINOR}.${PROJECT_VERSION_PATCH}
    SOVERSION ${pith_abi_major})
  target_link_libraries(pith PRIVATE m pthread)
  pith_link_old_glibc(pith)
endif()
