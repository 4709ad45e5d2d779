# What the projects for glibc 2.17 and for musl share. Neither has a test that can be skipped.
cmake_path(SET root NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../..)
set(libc_tests ${CMAKE_CURRENT_LIST_DIR})
enable_testing()
find_program(PYTHON python3 HINTS /usr/bin REQUIRED)

# Makes a folder of links to some of the host's headers, which lie among those of its C library.
function(link_host_headers folder)
    file(MAKE_DIRECTORY ${folder})
    foreach(name ${ARGN})
        cmake_path(GET name FILENAME last)
        file(CREATE_LINK /usr/include/${name} ${folder}/${last} SYMBOLIC)
    endforeach()
endfunction()

# For the tests only. clferry itself has to do without.
set(kernel_headers ${CMAKE_BINARY_DIR}/kernel-headers)
link_host_headers(${kernel_headers} linux asm-generic ${CMAKE_HOST_SYSTEM_PROCESSOR}-linux-gnu/asm)

add_executable(old_kernel ${libc_tests}/old_kernel.c)
target_compile_definitions(old_kernel PRIVATE _GNU_SOURCE)
target_include_directories(old_kernel SYSTEM PRIVATE ${kernel_headers})

set(environment XDG_CACHE_HOME=${CMAKE_BINARY_DIR}/cache CLFERRY_DEVICE= CLFERRY_PROFILE= CLFERRY_STRATEGY=
    CLFERRY_THREADS= CLFERRY_POOL= CLFERRY_PIN_CACHE= CLFERRY_FORCE= OPENCL_LAYERS= OCL_ICD_FILENAMES=
    CLFERRY_IGNORE_LOAD=1 PYTHONPATH=${root}/tests/support)

# The time limit is there to turn a hang into a failure.
function(add_libc_test name)
    add_test(NAME ${name} COMMAND ${ARGN})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 600
                         FAIL_REGULAR_EXPRESSION "\nRan 0 tests;\nOK \\(skipped=")
endfunction()

function(add_test_on_both_kernels name)
    add_libc_test(${name} ${ARGN})
    add_libc_test(${name}-linux-3.10 $<TARGET_FILE:old_kernel> ${ARGN})
endfunction()
