add_suite(file pocl)
add_suite(cpus pocl)
add_suite(hooks pocl)
set_target_properties(test_hooks PROPERTIES ENABLE_EXPORTS ON)

if(CLFERRY_COMMAND)
    add_suite(kept_blocks pocl)
    target_link_libraries(test_kept_blocks PRIVATE clferry_os_guest)
    target_compile_options(test_kept_blocks PRIVATE -fno-builtin)
    target_link_options(test_kept_blocks PRIVATE LINKER:--wrap=fy_nanoseconds)
    string(REPLACE "," "+" sanitizers "${CLFERRY_SANITIZE}") # a comma would end the expression's argument
    target_compile_definitions(test_kept_blocks PRIVATE IS_SANITIZED=$<BOOL:${sanitizers}>)
endif()
