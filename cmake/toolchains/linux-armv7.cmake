set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR armv7)
set(triple arm-linux-gnueabihf)
include(${CMAKE_CURRENT_LIST_DIR}/clang.cmake)
foreach(language C CXX)
  string(APPEND CMAKE_${language}_FLAGS_INIT " -mthumb") # A quarter smaller, as Debian's own GCC builds.
endforeach()
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-arm -cpu cortex-a7 -L /usr/${triple} -E PITH_EMULATED=1)
