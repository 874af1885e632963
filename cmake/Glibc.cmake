# Links the binaries that are shipped against an older glibc than this machine's. Their code is compiled as always.
set(PITH_GLIBC "" CACHE PATH "An old glibc to link against, as cmake/sysroot.py makes it")

if(PITH_GLIBC)
  add_library(pith_old_glibc OBJECT "${PROJECT_SOURCE_DIR}/runtime/platform/posix_old_glibc.c")
  target_compile_definitions(pith_old_glibc PRIVATE _GNU_SOURCE)
endif()

function(pith_link_old_glibc target)
  if(PITH_GLIBC)
    target_link_options(${target} PRIVATE "-B${PITH_GLIBC}/lib" "-L${PITH_GLIBC}/lib")
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:pith_old_glibc>)
  endif()
endfunction()
