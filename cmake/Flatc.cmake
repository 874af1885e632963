# Sets pith_flatc to the FlatBuffers schema compiler, built once for the build machine and kept in the cache.
function(pith_build_flatc)
  get_filename_component(version "${flatbuffers_source}" NAME)
  set(folder "${PITH_CACHE}/tools/${version}-${CMAKE_HOST_SYSTEM_NAME}-${CMAKE_HOST_SYSTEM_PROCESSOR}")
  set(flatc "${folder}/flatc")
  if(CMAKE_HOST_WIN32)
    string(APPEND flatc .exe)
  endif()
  set(pith_flatc "${flatc}" PARENT_SCOPE)
  file(LOCK "${folder}" DIRECTORY GUARD FUNCTION)
  if(EXISTS "${flatc}")
    return()
  endif()

  message(STATUS "Building flatc (once)")
  set(options -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS_RELEASE=-DNDEBUG -DFLATBUFFERS_BUILD_TESTS=OFF
    -DFLATBUFFERS_BUILD_FLATLIB=OFF -DFLATBUFFERS_INSTALL=OFF "-DCMAKE_RUNTIME_OUTPUT_DIRECTORY_RELEASE=${folder}"
    "-DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM}")
  # Clang builds for the machine it runs on unless told otherwise; a GCC cross compiler cannot.
  if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
    list(APPEND options "-DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}")
  endif()
  cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
  file(REMOVE_RECURSE "${folder}/build")
  execute_process(COMMAND "${CMAKE_COMMAND}" -G "${CMAKE_GENERATOR}" -S "${flatbuffers_source}" -B "${folder}/build"
    ${options} RESULT_VARIABLE failed OUTPUT_VARIABLE log ERROR_VARIABLE log)
  if(NOT failed)
    execute_process(COMMAND "${CMAKE_COMMAND}" --build "${folder}/build" --config Release --target flatc
      --parallel ${cores} RESULT_VARIABLE failed OUTPUT_VARIABLE log ERROR_VARIABLE log)
  endif()
  if(failed)
    message(FATAL_ERROR "Cannot build flatc:\n${log}")
  endif()
  file(REMOVE_RECURSE "${folder}/build")
endfunction()
