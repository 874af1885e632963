set(generated "${PROJECT_BINARY_DIR}/generated/format/pith_generated.h")
add_custom_command(OUTPUT "${generated}" DEPENDS pith.fbs
  COMMAND "${pith_flatc}" --cpp --scoped-enums --gen-object-api --reflect-names
    -o "${PROJECT_BINARY_DIR}/generated/format" "${CMAKE_CURRENT_SOURCE_DIR}/pith.fbs")
add_library(pith_format INTERFACE "${generated}")
target_include_directories(pith_format SYSTEM INTERFACE "${PROJECT_BINARY_DIR}/generated")
target_link_libraries(pith_format INTERFACE pith_flatbuffers)
