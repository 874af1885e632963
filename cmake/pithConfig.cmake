include("${CMAKE_CURRENT_LIST_DIR}/pithTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/Models.cmake")
