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
    # Lazy binding would save the vector registers, some KiB, on the stack of whichever thread comes first.
    target_link_options(${name} PRIVATE LINKER:-z,nodelete LINKER:-z,now LINKER:--exclude-libs,ALL)
    set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endfunction()

# It is loaded into programs that have no sanitizer, so it compiles its part of src/os for itself. The recorder unwinds
# through it, and 32-bit ARM has no unwind tables by default.
file(GLOB preload_sources CONFIGURE_DEPENDS preload/*.c)
set(preload_os clock.c elf.c environment.c fork.c libc_patches.c signals.c sync.c guest/free_hooks.c
               guest/heap_blocks.c guest/modules.c guest/setenv.c)
list(TRANSFORM preload_os PREPEND ../os/linux/)
set(preload_exports ${CMAKE_CURRENT_SOURCE_DIR}/preload/exports.map)
add_guest(clferry-preload ${preload_sources} ${preload_os})
target_compile_options(clferry-preload PRIVATE -O2 -fno-sanitize=all -funwind-tables -ffunction-sections)
target_link_options(clferry-preload PRIVATE -fno-sanitize=all LINKER:--gc-sections LINKER:-z,defs
                    LINKER:--version-script=${preload_exports})
set_target_properties(clferry-preload PROPERTIES LINK_DEPENDS ${preload_exports})

# The command puts $PLATFORM into LD_PRELOAD. These are glibc's names for it on x86: a 64-bit process finds a link to the
# library, and a 32-bit one an empty library instead of a warning. The linker makes that without a 32-bit C library.
set(platforms "")
include(CheckSymbolExists)
check_symbol_exists(__GLIBC__ stdio.h CLFERRY_HAS_GLIBC)
if(CLFERRY_HAS_GLIBC AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 AND CMAKE_SIZEOF_VOID_P EQUAL 8)
    set(platforms x86_64 haswell xeon_phi i686 i586)
endif()
foreach(platform ${platforms})
    set(library ${PROJECT_BINARY_DIR}/${platform}/libclferry-preload.so)
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${platform})
    if(platform MATCHES ^i.86$)
        add_custom_command(TARGET clferry-preload POST_BUILD VERBATIM BYPRODUCTS ${library}
                           COMMAND ${CMAKE_C_COMPILER} -m32 -shared -nostdlib -Wl,-z,noexecstack -xc /dev/null -o ${library})
    else()
        file(CREATE_LINK ../libclferry-preload.so ${library} SYMBOLIC)
    endif()
endforeach()
set_target_properties(clferry-preload PROPERTIES PLATFORMS "${platforms}")

# The layers are objects first, so that tests can link them too.
file(GLOB_RECURSE run_sources CONFIGURE_DEPENDS run/*.c)
add_guest_code(run_objects OBJECT common/entry.c common/stats.c ${run_sources})
target_link_libraries(run_objects INTERFACE clferry_os_guest)
add_guest(clferry-run)
target_link_libraries(clferry-run PRIVATE run_objects)

# It has its own unwinder, so that it needs no libgcc_s.
file(GLOB record_sources CONFIGURE_DEPENDS record/*.c)
add_guest_code(record_objects OBJECT common/entry.c ../trace/codec.c ${record_sources})
target_link_libraries(record_objects INTERFACE clferry_os_guest)
target_compile_definitions(record_objects PRIVATE _FILE_OFFSET_BITS=64)
target_compile_options(record_objects PRIVATE -funwind-tables)
target_include_directories(record_objects SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
add_guest(clferry-record)
target_link_libraries(clferry-record PRIVATE record_objects -static-libgcc)

# Starts either layer in a process that is using OpenCL already.
add_guest(clferry-attach attach/attach.c attach/drivers.c common/stats.c)
target_link_libraries(clferry-attach PRIVATE clferry_os_guest)
target_compile_options(clferry-attach PRIVATE -funwind-tables)
