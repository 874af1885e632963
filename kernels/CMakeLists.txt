pith_glob(sources *.cc)
add_library(pith_kernels OBJECT ${sources})
pith_own_target(pith_kernels FREESTANDING)
target_link_libraries(pith_kernels PRIVATE pith_xnnpack pith_cpuinfo pith_pthreadpool pith_highway)
