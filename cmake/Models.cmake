# Functions for a project that ships models. Relative paths are in the current source folder, and those of outputs in the
# current binary folder.

set(PITH_COMMAND "" CACHE FILEPATH "A pith command that runs on this machine, for a build that is for another")

function(_pith_command output)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "DEPENDS;RUN")
  if(PITH_COMMAND)
    set(program "${PITH_COMMAND}")
    set(command "${PITH_COMMAND}")
  elseif(TARGET pith::cli)
    set(program pith::cli)
    set(command ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:pith::cli>)
  else()
    message(FATAL_ERROR "Making ${output} needs the pith command: turn PITH_BUILD_TOOLS on, or set PITH_COMMAND.")
  endif()
  add_custom_command(OUTPUT "${output}" DEPENDS ${arg_DEPENDS} "${program}" WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
                     VERBATIM COMMAND ${command} ${arg_RUN} -o "${output}")
endfunction()

# A file that pith_pack_model() makes, or else one in the source folder.
function(_pith_find_model result model)
  get_filename_component(made "${model}" ABSOLUTE BASE_DIR "${CMAKE_CURRENT_BINARY_DIR}")
  get_source_file_property(is_made "${made}" GENERATED)
  if(NOT is_made)
    get_filename_component(made "${model}" ABSOLUTE)
  endif()
  set(${result} "${made}" PARENT_SCOPE)
endfunction()

# pith_pack_model(OUTPUT MODEL [FLAG...] [EMBED TARGET NAME]) packs an ONNX model while building, with the flags of
# `pith pack`. List OUTPUT among a target's sources to have it made, or let EMBED call pith_embed_model().
function(pith_pack_model output model)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" EMBED)
  get_filename_component(output "${output}" ABSOLUTE BASE_DIR "${CMAKE_CURRENT_BINARY_DIR}")
  get_filename_component(model "${model}" ABSOLUTE)
  set(inputs "${model}")
  foreach(flag IN LISTS arg_UNPARSED_ARGUMENTS)
    if(previous MATCHES "^--(labels|encodings)$")
      get_filename_component(file "${flag}" ABSOLUTE)
      list(APPEND inputs "${file}")
    endif()
    set(previous "${flag}")
  endforeach()
  _pith_command("${output}" DEPENDS ${inputs} RUN pack "${model}" ${arg_UNPARSED_ARGUMENTS})
  if(arg_EMBED)
    pith_embed_model(${arg_EMBED} "${output}")
  endif()
endfunction()

# pith_embed_model(TARGET NAME FILE) puts a packed model inside a program. The header NAME.h declares NAME and NAME_size,
# which go to pith_model_open_memory().
function(pith_embed_model target name file)
  if(NOT name MATCHES "^[A-Za-z_][A-Za-z0-9_]*$")
    message(FATAL_ERROR "\"${name}\" cannot be a name in C.")
  endif()
  _pith_find_model(file "${file}")
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/pith_models/${target}")
  set(source "${folder}/${name}.cc")
  if(NOT CMAKE_CXX_COMPILER_LOADED)
    set(source "${folder}/${name}.c")
  endif()
  # The assembler takes a large file at once, where an array would take minutes. Microsoft's compiler has no such way.
  set(as_array "${PITH_EMBED_AS_ARRAY}")
  if(MSVC)
    set(as_array ON)
  endif()
  add_custom_command(OUTPUT "${source}" "${folder}/${name}.h" DEPENDS "${file}" VERBATIM
    COMMAND "${CMAKE_COMMAND}" "-Dname=${name}" "-Dfile=${file}" "-Dsource=${source}" "-Das_array=${as_array}"
            -P "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/Embed.cmake")
  target_sources(${target} PRIVATE "${source}" "${folder}/${name}.h")
  target_include_directories(${target} PRIVATE "${folder}")
endfunction()

# pith_copy_dll(TARGET) puts the DLL beside a program that links pith::pith. Where there is no DLL, it does nothing.
function(pith_copy_dll target)
  get_target_property(type pith::pith TYPE)
  if(WIN32 AND type STREQUAL "SHARED_LIBRARY")
    add_custom_command(TARGET ${target} POST_BUILD VERBATIM
      COMMAND "${CMAKE_COMMAND}" -E copy_if_different $<TARGET_FILE:pith::pith> $<TARGET_FILE_DIR:${target}>)
  endif()
endfunction()

# pith_link_models(TARGET MODEL...) links the static runtime with only the ops that these models use. If this compiler
# cannot link the package's static library, it links the DLL.
function(pith_link_models target)
  if(NOT CMAKE_CXX_COMPILER_LOADED)
    message(FATAL_ERROR "pith_link_models() needs CXX among the project's languages.")
  endif()
  set(models "")
  foreach(model IN LISTS ARGN)
    _pith_find_model(model "${model}")
    list(APPEND models "${model}")
  endforeach()
  get_target_property(obstacle pith::static DEPRECATION)
  if(obstacle)
    message(WARNING "${target} links the whole DLL, which is copied beside it. ${obstacle}")
    target_sources(${target} PRIVATE ${models}) # So that they are still packed.
    target_link_libraries(${target} PRIVATE pith::pith)
    pith_copy_dll(${target})
    return()
  endif()
  set(table "${CMAKE_CURRENT_BINARY_DIR}/pith_models/${target}_ops.cc")
  file(MAKE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/pith_models")
  _pith_command("${table}" DEPENDS ${models} RUN select ${models})
  target_sources(${target} PRIVATE "${table}")
  target_link_libraries(${target} PRIVATE pith::static)
  target_link_options(${target} PRIVATE $<IF:$<BOOL:${MSVC}${CMAKE_CXX_SIMULATE_ID}>,LINKER:/OPT:REF,LINKER:--gc-sections>)
endfunction()
