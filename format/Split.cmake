# A script that moves the object API's functions out of the header that flatc wrote, into a source file. Every file that
# includes the header would otherwise compile them all, which doubles the time of a build.
file(READ "${folder}/whole/pith_generated.h" header)
set(source "")

function(move_out first next)
  string(FIND "${header}" "${first}" begin)
  string(FIND "${header}" "${next}" end REVERSE)
  if(begin LESS 0 OR end LESS begin)
    message(FATAL_ERROR "flatc's header does not have \"${first}\" before \"${next}\".")
  endif()
  math(EXPR length "${end} - ${begin}")
  string(SUBSTRING "${header}" ${begin} ${length} part)
  string(REPLACE "${part}" "" header "${header}")
  string(REPLACE "\ninline " "\n" part "${part}")
  set(header "${header}" PARENT_SCOPE)
  set(source "${source}${part}" PARENT_SCOPE)
endfunction()

move_out("\ninline UnaryT *Unary::UnPack(" "\ninline bool VerifyOp(")
move_out("\ninline void *OpUnion::UnPack(" "\ninline const ::flatbuffers::TypeTable *TypeTypeTable() {")
file(WRITE "${folder}/pith_generated.h" "${header}")
file(WRITE "${folder}/objects.cc" "#include <format/pith_generated.h>\nnamespace pith::format {${source}\n}\n")
