# Control Flow Guard, a stack protector and a PDB for Windows binaries. `pith_hardening` has the compiler's flags.
if(MSVC)
  set(pith_hardening /guard:cf /GS /Z7)
elseif(MINGW AND CMAKE_SHARED_LINKER_FLAGS MATCHES "-fuse-ld=lld") # GCC and its linker have no Control Flow Guard.
  set(pith_hardening -mguard=cf -fstack-protector-strong -gcodeview -gline-tables-only)
  set(pith_guards_source "${PROJECT_SOURCE_DIR}/runtime/platform/windows_guards.c")
  add_library(pith_guards STATIC "${pith_guards_source}" "${PROJECT_SOURCE_DIR}/runtime/platform/windows_load_config.c")
endif()

function(pith_compile_hardened target)
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:C,CXX>:${pith_hardening}>")
endfunction()

# Links a program or a DLL of such code. With PDB and a folder, its symbols are written beside it, and installed there.
function(pith_link_hardened target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" PDB "")
  set(pdb "$<TARGET_FILE_DIR:${target}>/$<TARGET_FILE_BASE_NAME:${target}>.pdb")
  if(MSVC)
    target_link_options(${target} PRIVATE /guard:cf)
    set(with_pdb /DEBUG /OPT:REF /OPT:ICF /INCREMENTAL:NO) # The first would turn the others around.
  elseif(pith_hardening)
    target_link_libraries(${target} PRIVATE pith_guards)
    target_link_options(${target} PRIVATE -mguard=cf LINKER:--no-guard-longjmp)
    if(pith_architecture STREQUAL "x86") # MinGW's code has no structured exception handler, so none may be called.
      target_link_options(${target} PRIVATE LINKER:--no-seh)
    endif()
    set(with_pdb "LINKER:--pdb=${pdb},-Xlink=-pdbaltpath:$<TARGET_FILE_BASE_NAME:${target}>.pdb")
  endif()
  if(arg_PDB AND pith_hardening)
    target_link_options(${target} PRIVATE ${with_pdb})
    if(PROJECT_IS_TOP_LEVEL)
      install(FILES "${pdb}" DESTINATION ${arg_PDB} COMPONENT sdk)
    endif()
  endif()
endfunction()
