# Loads and unloads the DLL as other people's programs do.
add_library(pith_test_plug_in MODULE plug_in.cc)
target_link_libraries(pith_test_plug_in PRIVATE pith::pith)
set_target_properties(pith_test_plug_in PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")

add_executable(pith_dll_tests dll_test.cc ../support/main.cc)
add_dependencies(pith_dll_tests pith_test_plug_in digits)
target_link_libraries(pith_dll_tests PRIVATE pith_doctest)
target_include_directories(pith_dll_tests PRIVATE "${PROJECT_SOURCE_DIR}/runtime/include")
foreach(target pith_test_plug_in pith_dll_tests)
  pith_own_target(${target})
  pith_self_contained(${target})
  target_compile_definitions(${target} PRIVATE PITH_MODEL="${PROJECT_BINARY_DIR}/apps/examples/digits.pith"
                             PITH_DLL=L"$<TARGET_FILE_NAME:pith>")
endforeach()
add_test(NAME dll COMMAND pith_dll_tests WORKING_DIRECTORY "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
set_tests_properties(dll PROPERTIES TIMEOUT 300)
