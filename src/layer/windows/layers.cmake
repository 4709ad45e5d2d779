# The layers on Windows: two DLLs beside the command, which the OpenCL loader starts. They import no OpenCL function.
file(GLOB guest_sources CONFIGURE_DEPENDS os/windows/guest/*.c)
list(FILTER guest_sources EXCLUDE REGEX "/thread_locals\\.c$")
add_library(clferry_os_guest STATIC ${guest_sources})
target_link_libraries(clferry_os_guest PRIVATE clferry_internals clferry_static)

function(add_layer name)
    add_library(${name} MODULE layer/common/entry.c os/windows/guest/thread_locals.c ${ARGN})
    target_compile_definitions(${name} PRIVATE CL_USE_DEPRECATED_OPENCL_1_1_APIS)
    target_include_directories(${name} SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
    target_link_libraries(${name} PRIVATE clferry_internals clferry_os_guest clferry_static)
    target_link_options(${name} PRIVATE -static-libgcc)
    set_target_properties(${name} PROPERTIES PREFIX lib LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endfunction()

file(GLOB_RECURSE run_sources CONFIGURE_DEPENDS layer/run/*.c)
add_layer(clferry-run layer/common/stats.c ${run_sources})

file(GLOB record_sources CONFIGURE_DEPENDS layer/record/*.c)
add_layer(clferry-record layer/windows/no_preload.c trace/codec.c ${record_sources})
