target_include_directories(pith_tests SYSTEM PRIVATE "${cpuinfo_source}/include") # For the names of cores.

# Runs the microkernels of each kind of Arm core under QEMU's model of that core.
if(NOT CMAKE_CROSSCOMPILING_EMULATOR MATCHES "^qemu-(aarch64|arm);")
  return()
endif()

# `kind` is what PITH_CORE names it (tests/support/machines.h).
function(pith_core_test kind cpu)
  string(REGEX REPLACE "-cpu;[^;]*" "-cpu;${cpu}" emulator "${CMAKE_CROSSCOMPILING_EMULATOR}")
  add_test(NAME core-${kind} COMMAND ${emulator} -E PITH_CORE=${kind} $<TARGET_FILE:pith_tests> --test-suite=cores)
endfunction()

if(pith_architecture STREQUAL "arm64")
  pith_core_test(a35 cortex-a35)
  pith_core_test(a53 cortex-a53)
  pith_core_test(a72 cortex-a72)
  pith_core_test(a76+dot cortex-a76)
  # Debian 12's QEMU lacks these, so a core with the same instructions gives their number: A55 r2p0, A73 and Neoverse N2.
  pith_core_test(a55+dot cortex-a76,midr=0x412fd050)
  pith_core_test(a73 cortex-a72,midr=0x410fd092)
  pith_core_test(other+dot+i8mm max,midr=0x410fd490)
else()
  pith_core_test(a7 cortex-a7)
  pith_core_test(other cortex-a15)
  foreach(kind a35 a53 a55+dot a72 a76+dot) # It has only one 32-bit model of ARMv8.
    pith_core_test(${kind} max)
  endforeach()
endif()
