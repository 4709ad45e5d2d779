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

# A sanitizer owns the allocator and the functions that get patched.
if(CLFERRY_COMMAND AND NOT CLFERRY_SANITIZE)
    find_library(JEMALLOC libjemalloc.so.2 ${tool_search})
    find_library(TCMALLOC libtcmalloc_minimal.so.4 ${tool_search})
    foreach(allocator JEMALLOC TCMALLOC)
        string(TOLOWER kept_blocks-${allocator} name)
        add_test_on(pocl ${name} env LD_PRELOAD=${${allocator}} $<TARGET_FILE:test_kept_blocks>)
        disable_without(${allocator} ${name}-pocl)
    endforeach()

    add_suite(libc_patches nvidia)
    target_link_libraries(test_libc_patches PRIVATE clferry_os_guest)
    target_compile_options(test_libc_patches PRIVATE -fno-builtin)
endif()
