# These are loaded into other programs. They link no OpenCL library, and stay loaded for the driver's late callbacks.
function(add_guest name)
    add_library(${name} MODULE ${ARGN})
    target_include_directories(${name} PRIVATE .. ../../include)
    target_include_directories(${name} SYSTEM PRIVATE ${OpenCL_INCLUDE_DIRS})
    target_compile_definitions(${name} PRIVATE _GNU_SOURCE CL_USE_DEPRECATED_OPENCL_1_1_APIS CL_USE_DEPRECATED_OPENCL_1_2_APIS)
    target_link_libraries(${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
    target_link_options(${name} PRIVATE LINKER:-z,nodelete LINKER:--exclude-libs,ALL)
    set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endfunction()

# Its dlsym and dlopen have to end in a jump in every kind of build.
add_guest(clferry-preload preload/preload.c preload/library.c)
target_compile_options(clferry-preload PRIVATE -O2 -fno-sanitize=all -fno-stack-protector)
# Bsymbolic: it hands out the addresses of its own stand-ins, whoever else has their names.
target_link_options(clferry-preload PRIVATE -fno-sanitize=all LINKER:-Bsymbolic)

file(GLOB run_sources CONFIGURE_DEPENDS run/*.c)
add_guest(clferry-run attach/entry.c ${run_sources})
target_link_libraries(clferry-run PRIVATE $<TARGET_FILE:clferry_static>)
add_dependencies(clferry-run clferry_static)

# It has its own unwinder, so that it needs no libgcc_s.
file(GLOB record_sources CONFIGURE_DEPENDS record/*.c)
add_guest(clferry-record attach/entry.c ../trace/codec.c ${record_sources})
target_compile_definitions(clferry-record PRIVATE _FILE_OFFSET_BITS=64)
target_compile_options(clferry-record PRIVATE -funwind-tables)
# Its free runs before a sanitizer has set itself up.
set_source_files_properties(record/watch.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
target_include_directories(clferry-record SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_link_libraries(clferry-record PRIVATE $<TARGET_FILE:clferry_static> -static-libgcc)
add_dependencies(clferry-record clferry_static)
