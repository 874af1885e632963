pith_glob(sources support/*.cc kernels/*.cc runtime/*.cc converter/*.cc apps/*.cc)
add_executable(pith_tests ${sources})
pith_own_target(pith_tests)
pith_self_contained(pith_tests)
target_link_libraries(pith_tests PRIVATE pith_io pith_format pith_doctest)
target_compile_definitions(pith_tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS DOCTEST_CONFIG_USE_STD_HEADERS
  PITH_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
if(NOT MSVC)
  target_compile_options(pith_tests PRIVATE -O1)
endif()
if(NOT WIN32 AND NOT PITH_SANITIZE)
  # So that the allocation tests also see what bypasses the allocator.
  add_executable(pith_realtime_check realtime/check.cc support/counting_allocator.cc)
  pith_own_target(pith_realtime_check)
  target_link_libraries(pith_realtime_check PRIVATE pith_io)
  foreach(target pith_tests pith_realtime_check)
    target_compile_definitions(${target} PRIVATE PITH_WRAPS_MALLOC)
    target_link_options(${target} PRIVATE
      LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=posix_memalign,--wrap=pthread_mutex_lock)
  endforeach()
endif()

foreach(folder kernels runtime converter apps)
  add_test(NAME ${folder} COMMAND pith_tests "--source-file=*tests?${folder}?*")
endforeach()

add_test(NAME minimal COMMAND minimal "${PROJECT_BINARY_DIR}/apps/examples/digits.pith")
set_tests_properties(minimal PROPERTIES PASS_REGULAR_EXPRESSION "^one")
if(WIN32)
  add_subdirectory(dll)
endif()

file(GLOB cases LIST_DIRECTORIES true CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/data/cases" data/cases/*/*)
add_test(NAME cases COMMAND pith_cli verify ${cases} WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}/data/cases")
