# libexif, which tells the command which way up a picture is. No library of Pith's links it.
pith_source(libexif)
file(GLOB sources "${libexif_source}/libexif/*.c" "${libexif_source}/libexif/*/*.c")
add_library(pith_libexif STATIC ${sources})

# What its configure script would write. Descriptions of tags are left out.
set(folder "${PROJECT_BINARY_DIR}/generated/libexif")
file(CONFIGURE OUTPUT "${folder}/private/config.h" CONTENT "#define NO_VERBOSE_TAG_STRINGS\n#define GETTEXT_PACKAGE \"\"\n")
file(CONFIGURE OUTPUT "${folder}/libexif/_stdint.h" CONTENT "#include <stdint.h>\n")
target_include_directories(pith_libexif SYSTEM PUBLIC "${libexif_source}" "${folder}" PRIVATE "${folder}/private")
target_compile_options(pith_libexif PRIVATE ${pith_silence})
if(MSVC)
  target_compile_definitions(pith_libexif PRIVATE ssize_t=ptrdiff_t)
else()
  target_compile_options(pith_libexif PRIVATE -Os)
endif()
