pith_glob(sources *.cc)
add_library(pith_kernels OBJECT ${sources})
pith_own_target(pith_kernels FREESTANDING)
target_compile_options(pith_kernels PRIVATE ${pith_untraced})
if(NOT MSVC)
  # These have a loop for each type and function. Unrolled, they would be a tenth of a small program.
  set_source_files_properties(tensor/cast.cc tensor/copy.cc tensor/reduce.cc PROPERTIES COMPILE_OPTIONS -fno-unroll-loops)
  # The time of these goes to other kernels, to memcpy or to branches.
  set_source_files_properties(dense/gemm_method.cc dense/matmul.cc integer/planes.cc integer/widening_method.cc
    layer/background.cc layer/phases.cc layer/transposed_method.cc narrow/gemm_method.cc narrow/rounded_method.cc
    pruned/bundles.cc tensor/binary_scalar.cc tensor/coupling.cc tensor/elimination.cc tensor/indexed.cc tensor/non_zero.cc tensor/pad.cc
    tensor/resize.cc tensor/roi_align.cc tensor/roi_pool.cc voxel/densify.cc voxel/voxelize.cc
    PROPERTIES COMPILE_OPTIONS -Os)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND NOT MSVC AND pith_family STREQUAL "x86")
  # The hot loops say how they are unrolled. The compiler's copies of the others, and its padding, are a tenth of the code.
  target_compile_options(pith_kernels PRIVATE -falign-loops=1 "SHELL:-mllvm -unroll-runtime=false"
    "SHELL:-mllvm -unroll-allow-partial=false" "SHELL:-mllvm -unroll-allow-peeling=false"
    "SHELL:-mllvm -enable-epilogue-vectorization=false" "SHELL:-mllvm -force-vector-interleave=1"
    "SHELL:-mllvm -tail-dup-placement=false" "SHELL:-mllvm -unswitch-threshold=0")
  # These have much code around their hot loops. It is optimized for size, but the loops over a tile still unroll as at -O3.
  set_property(SOURCE dense/attention.cc dense/deformable.cc dense/few_outputs_method.cc dense/gemm.cc
    dense/pool.cc dense/recurrent.cc
    dense/winograd_1d_method.cc dense/winograd_method.cc integer/clipped_method.cc integer/clipping.cc
    integer/gemm_method.cc integer/lookup.cc integer/matmul.cc integer/max_pool.cc integer/requantize.cc
    integer/slabs.cc integer/table.cc integer/winograd_method.cc narrow/matrix.cc
    tensor/elementwise.cc tensor/extremes.cc tensor/reduce.cc tensor/softmax.cc voxel/convolution.cc
    APPEND PROPERTY COMPILE_OPTIONS -mllvm=-force-attribute=optsize -mllvm=-unroll-threshold=300)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND NOT MSVC AND CMAKE_CXX_COMPILER_VERSION MATCHES "^19")
  # A third of a file's time would go to parsing templates of Highway that it does not use. The code is the same.
  target_compile_options(pith_kernels PRIVATE -fdelayed-template-parsing -Wno-delayed-template-parsing-in-cxx20)
endif()
target_link_libraries(pith_kernels PRIVATE pith_xnnpack pith_cpuinfo pith_pool pith_highway)
