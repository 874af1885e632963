set(generated "${PROJECT_BINARY_DIR}/generated/format/pith_generated.h")
add_custom_command(OUTPUT "${generated}" DEPENDS pith.fbs
  COMMAND "${pith_flatc}" --cpp --scoped-enums --gen-object-api --reflect-names
    -o "${PROJECT_BINARY_DIR}/generated/format" "${CMAKE_CURRENT_SOURCE_DIR}/pith.fbs")
# Without the converter's object API. clang-tidy checks the runtime in half the time with it.
set(lean "${PROJECT_BINARY_DIR}/generated/lean/format/pith_generated.h")
add_custom_command(OUTPUT "${lean}" DEPENDS pith.fbs
  COMMAND "${pith_flatc}" --cpp --scoped-enums -o "${PROJECT_BINARY_DIR}/generated/lean/format" "${CMAKE_CURRENT_SOURCE_DIR}/pith.fbs")
add_library(pith_format INTERFACE "${generated}" "${lean}")
target_include_directories(pith_format SYSTEM INTERFACE "${PROJECT_BINARY_DIR}/generated")
target_link_libraries(pith_format INTERFACE pith_flatbuffers)
