# The stand-in for ONNX Runtime's library. It goes into a folder of its own, so that nothing finds it by accident.
pith_onnxruntime_headers(headers)
add_library(pith_onnxruntime_headers INTERFACE)
target_include_directories(pith_onnxruntime_headers SYSTEM INTERFACE "${headers}")

# The names of the table's slots, in the three ways that the header declares them.
file(READ "${headers}/onnxruntime_c_api.h" text)
string(FIND "${text}" "\nstruct OrtApi {" start)
string(SUBSTRING "${text}" ${start} -1 text)
string(FIND "${text}" "\n};" end)
string(SUBSTRING "${text}" 0 ${end} text)
string(REGEX REPLACE "\n  ORT_CLASS_RELEASE\\(" "\n  ORT_API2_STATUS(Release" text "${text}")
string(REGEX REPLACE "\n  ORT_API_T\\([^,]*, *" "\n  ORT_API2_STATUS(" text "${text}")
string(REGEX REPLACE "\n  [a-zA-Z][^\n(]*\\(ORT_API_CALL\\* *" "\n  ORT_API2_STATUS(" text "${text}")
string(REGEX MATCHALL "\n  ORT_API2_STATUS\\([ \n]*[A-Za-z0-9_]+" slots "${text}")
list(TRANSFORM slots REPLACE ".*[( \n]([A-Za-z0-9_]+)$" "PITH_SLOT(\\1)")
list(LENGTH slots slot_count)
list(JOIN slots "\n" slots)
file(CONFIGURE OUTPUT onnxruntime_slots.inc CONTENT "${slots}\nstatic_assert(sizeof(OrtApi) == ${slot_count} * sizeof(void*));\n")

pith_glob(sources *.cc)
add_library(pith_onnxruntime SHARED ${sources})
pith_own_target(pith_onnxruntime)
set_target_properties(pith_onnxruntime PROPERTIES OUTPUT_NAME onnxruntime UNITY_BUILD ${PITH_MERGE_FOLDERS} UNITY_BUILD_BATCH_SIZE 0
  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/onnxruntime" RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/onnxruntime")
target_include_directories(pith_onnxruntime PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_compile_definitions(pith_onnxruntime PRIVATE PITH_VERSION="${PROJECT_VERSION}" PITH_HEADER_RELEASE="${pith_onnxruntime_release}")
target_link_libraries(pith_onnxruntime PRIVATE pith_onnxruntime_headers pith_io pith_xxhash ${CMAKE_DL_LIBS})
if(NOT MSVC)
  target_compile_options(pith_onnxruntime PRIVATE $<$<CONFIG:Release>:-Os>)
endif()

if(WIN32)
  pith_self_contained(pith_onnxruntime PDB onnxruntime)
  target_sources(pith_onnxruntime PRIVATE exports.def)
  set_target_properties(pith_onnxruntime PROPERTIES PREFIX "" IMPORT_PREFIX "" IMPORT_SUFFIX .lib)
  install(TARGETS pith_onnxruntime RUNTIME DESTINATION onnxruntime COMPONENT sdk ARCHIVE DESTINATION onnxruntime COMPONENT sdk)
  return()
endif()

# A program asks for the symbol version of the very release that it was linked with. Symbols without a version satisfy
# it, but only if the library declares that version. So this declares all that there have been, and many to come.
set(versions "PITH_PRIVATE { local: _Z*; };\n")
foreach(minor RANGE 63)
  foreach(patch RANGE 7)
    string(APPEND versions "VERS_1.${minor}.${patch} {};\n")
  endforeach()
endforeach()
file(CONFIGURE OUTPUT versions.map CONTENT "${versions}")
set_target_properties(pith_onnxruntime PROPERTIES NO_SONAME ON LINK_DEPENDS "${CMAKE_CURRENT_BINARY_DIR}/versions.map")
target_link_options(pith_onnxruntime PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/versions.map"
  LINKER:-soname,libonnxruntime.so.1,--exclude-libs,ALL,-Bsymbolic,-z,now)
if(NOT PITH_SANITIZE)
  # The unwinder stays the system's, so that what a custom operator throws can be caught here.
  target_link_options(pith_onnxruntime PRIVATE -static-libstdc++ LINKER:--no-undefined)
endif()
add_custom_command(TARGET pith_onnxruntime POST_BUILD VERBATIM
  COMMAND "${CMAKE_COMMAND}" -E create_symlink libonnxruntime.so "${PROJECT_BINARY_DIR}/onnxruntime/libonnxruntime.so.1")
install(TARGETS pith_onnxruntime LIBRARY DESTINATION onnxruntime COMPONENT sdk)
