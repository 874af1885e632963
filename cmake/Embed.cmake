# A script that writes `source` and its header, so that they define `name` as the bytes of `file`.
get_filename_component(folder "${source}" DIRECTORY)
file(SIZE "${file}" size)
file(WRITE "${folder}/${name}.h" "#pragma once
#include <stddef.h>
#ifdef __cplusplus
extern \"C\" {
#endif
extern const unsigned char ${name}[];
extern const size_t ${name}_size;
#ifdef __cplusplus
}
#endif
")
file(WRITE "${source}" "#include \"${name}.h\"\nconst size_t ${name}_size = ${size};\n")

if(as_array)
  file(APPEND "${source}" "#ifdef _MSC_VER\n__declspec(align(64))\n#else\n__attribute__((aligned(64)))\n#endif\n"
                          "const unsigned char ${name}[] = {\n")
  foreach(offset RANGE 0 ${size} 4096)
    file(READ "${file}" bytes OFFSET ${offset} LIMIT 4096 HEX)
    string(REGEX REPLACE ".." "0x\\0," bytes "${bytes}")
    file(APPEND "${source}" "${bytes}\n")
  endforeach()
  file(APPEND "${source}" "};\n")
  return()
endif()

# The digest makes the source change with the model, for compiler caches that do not follow .incbin.
file(SHA256 "${file}" digest)
string(REGEX REPLACE "[\"\\]" "\\\\\\\\\\\\\\0" path "${file}")
file(APPEND "${source}" "#ifdef _WIN32
#define SECTION \".section .rdata,\\\"dr\\\"\"
#define BACK \".text\"
#else
#define SECTION \".pushsection .rodata\\n.hidden ${name}\"
#define BACK \".popsection\"
#endif
#if defined(_WIN32) && defined(__i386__)
#define LABEL \"_${name}\"
#else
#define LABEL \"${name}\"
#endif
__asm__(\"/* ${digest} */\\n\" SECTION \"\\n.balign 64\\n.globl \" LABEL \"\\n\" LABEL \":\\n.incbin \\\"${path}\\\"\\n\" BACK);
")
