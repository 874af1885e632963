# An importable copy of the package in the build folder, for the tests and the benchmark.
set(package "${PROJECT_BINARY_DIR}/python/pith")
add_custom_target(pith_python ALL
  COMMAND "${CMAKE_COMMAND}" -E copy_directory "${CMAKE_CURRENT_SOURCE_DIR}/pith" "${package}"
  COMMAND "${CMAKE_COMMAND}" -E copy_if_different $<TARGET_FILE:pith_tools> $<TARGET_FILE:pith_cli> "${package}"
  DEPENDS pith_tools pith_cli)

install(TARGETS pith_tools pith_cli
  RUNTIME DESTINATION pith COMPONENT python EXCLUDE_FROM_ALL
  LIBRARY DESTINATION pith COMPONENT python EXCLUDE_FROM_ALL
  ARCHIVE DESTINATION pith COMPONENT unused EXCLUDE_FROM_ALL)
