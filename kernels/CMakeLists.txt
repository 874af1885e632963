pith_glob(sources *.cc)
add_library(pith_kernels OBJECT ${sources})
pith_own_target(pith_kernels FREESTANDING)
target_compile_options(pith_kernels PRIVATE ${pith_untraced})
if(NOT MSVC)
  # These have a loop for each type and function. Unrolled, they would be a tenth of a small program.
  set_source_files_properties(tensor/binary_scalar.cc tensor/cast.cc tensor/copy.cc tensor/reduce.cc
    PROPERTIES COMPILE_OPTIONS -fno-unroll-loops)
  set_source_files_properties(layer/background.cc PROPERTIES COMPILE_OPTIONS -Os) # Its time goes to memcpy and memcmp.
endif()
target_link_libraries(pith_kernels PRIVATE pith_xnnpack pith_cpuinfo pith_pool pith_highway)
