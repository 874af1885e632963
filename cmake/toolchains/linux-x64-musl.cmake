set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR x86_64)
set(triple x86_64-linux-musl)
set(PITH_TARGET_SUFFIX -musl)
set(needs_sysroot ON)
include(${CMAKE_CURRENT_LIST_DIR}/clang.cmake)
set(CMAKE_CROSSCOMPILING_EMULATOR env) # Its programs need nothing of this machine, and so run as they are.
