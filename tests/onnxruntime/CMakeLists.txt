# A program on ONNX Runtime's own C++ wrapper. tests/python/test_stand_in.py runs it on the real library too.
pith_glob(sources *.cc)
if(MINGW AND pith_architecture STREQUAL "x86") # ONNX Runtime's header for these takes lambdas for __stdcall, as only MSVC does.
  list(FILTER sources EXCLUDE REGEX "/operators_test\\.cc$")
endif()
add_executable(pith_onnxruntime_tests ${sources})
pith_own_target(pith_onnxruntime_tests)
set_target_properties(pith_onnxruntime_tests PROPERTIES UNITY_BUILD ${PITH_MERGE_FOLDERS} UNITY_BUILD_BATCH_SIZE 0
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/onnxruntime")
target_link_libraries(pith_onnxruntime_tests PRIVATE pith_onnxruntime pith_onnxruntime_headers pith_doctest pith_protozero)
target_compile_definitions(pith_onnxruntime_tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS DOCTEST_CONFIG_USE_STD_HEADERS)
if(WIN32)
  pith_self_contained(pith_onnxruntime_tests)
else()
  target_link_options(pith_onnxruntime_tests PRIVATE LINKER:--enable-new-dtags) # So that LD_LIBRARY_PATH comes first.
endif()
if(NOT MSVC)
  target_compile_options(pith_onnxruntime_tests PRIVATE -O0 -Wno-nonnull) # Some tests pass nulls.
endif()
add_test(NAME onnxruntime COMMAND pith_onnxruntime_tests)
