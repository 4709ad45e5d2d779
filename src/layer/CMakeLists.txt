# These are loaded into other programs. They link no OpenCL library, and stay loaded for the driver's late callbacks.
function(add_guest_code name kind)
    add_library(${name} ${kind} ${ARGN})
    target_include_directories(${name} PRIVATE .. ../../include)
    target_include_directories(${name} SYSTEM PRIVATE ${OpenCL_INCLUDE_DIRS})
    target_compile_definitions(${name} PRIVATE _GNU_SOURCE CL_USE_DEPRECATED_OPENCL_1_1_APIS CL_USE_DEPRECATED_OPENCL_1_2_APIS)
endfunction()

function(add_guest name)
    add_guest_code(${name} MODULE ${ARGN})
    target_link_libraries(${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
    target_link_options(${name} PRIVATE LINKER:-z,nodelete LINKER:--exclude-libs,ALL)
    set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endfunction()

# Its dlsym and dlopen have to end in a jump in every kind of build.
add_guest(clferry-preload preload/preload.c preload/library.c)
target_compile_options(clferry-preload PRIVATE -O2 -fno-sanitize=all -fno-stack-protector)
# 32-bit ARM has none by default, and the recorder unwinds through this library.
target_compile_options(clferry-preload PRIVATE -funwind-tables)
# Bsymbolic: it hands out the addresses of its own stand-ins, whoever else has their names.
target_link_options(clferry-preload PRIVATE -fno-sanitize=all LINKER:-Bsymbolic)

# The layers are objects first, so that tests can link them too.
file(GLOB run_sources CONFIGURE_DEPENDS run/*.c)
add_guest_code(run_objects OBJECT attach/channel.c attach/entry.c ${run_sources})
add_guest(clferry-run $<TARGET_OBJECTS:run_objects>)
target_link_libraries(clferry-run PRIVATE $<TARGET_FILE:clferry_static>)
add_dependencies(clferry-run clferry_static)

# It has its own unwinder, so that it needs no libgcc_s.
file(GLOB record_sources CONFIGURE_DEPENDS record/*.c)
list(FILTER record_sources EXCLUDE REGEX /watch.c$)
add_guest_code(record_objects OBJECT attach/channel.c attach/entry.c ../trace/codec.c ${record_sources})
add_guest(clferry-record record/watch.c $<TARGET_OBJECTS:record_objects>)
foreach(target record_objects clferry-record)
    target_compile_definitions(${target} PRIVATE _FILE_OFFSET_BITS=64)
    target_compile_options(${target} PRIVATE -funwind-tables)
endforeach()
# Its free runs before a sanitizer has set itself up.
set_source_files_properties(record/watch.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
target_include_directories(record_objects SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_link_libraries(clferry-record PRIVATE $<TARGET_FILE:clferry_static> -static-libgcc)
# Binding a symbol at its first call saves all vector registers on what may be a small stack.
target_link_options(clferry-record PRIVATE LINKER:-z,now)
add_dependencies(clferry-record clferry_static)
