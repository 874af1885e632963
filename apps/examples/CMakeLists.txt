add_executable(minimal minimal.c)
pith_own_target(minimal)
target_link_libraries(minimal PRIVATE pith::pith)
