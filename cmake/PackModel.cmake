# pith_pack_model(OUTPUT MODEL [FLAG...]) packs an ONNX model while building. The flags are those of `pith pack`.
# List OUTPUT among a target's sources to have it made. Relative paths are in the current binary and source folders.
function(pith_pack_model output model)
  get_filename_component(output "${output}" ABSOLUTE BASE_DIR "${CMAKE_CURRENT_BINARY_DIR}")
  get_filename_component(model "${model}" ABSOLUTE)
  add_custom_command(OUTPUT "${output}" DEPENDS "${model}" pith::cli WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}" VERBATIM
                     COMMAND ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:pith::cli> pack "${model}" -o "${output}" ${ARGN})
endfunction()
