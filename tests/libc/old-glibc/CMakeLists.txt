# Tests of the build in PRODUCT, with glibc 2.17 and its dynamic linker. `make test-old-glibc` sets it up. This build
# folder is laid out like the usual one, so that the usual scripts run, but on the files of the tarball.
cmake_minimum_required(VERSION 3.21)
project(clferry_old_glibc C)
set(CMAKE_BUILD_TYPE Release)
set(CMAKE_C_FLAGS_RELEASE -O1)
include(../common.cmake)

set(conda ${CLFERRY_CONDA_ENV})
set(old_libraries ${conda}/x86_64-conda-linux-gnu/sysroot/lib64)
set(tests ${root}/tests)
set(here ${CMAKE_BINARY_DIR})

set(CMAKE_SKIP_BUILD_RPATH ON)
# Only programs name the old libraries, since the host's `env` and `sh` load some of the modules too.
set(is_program $<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>)
add_link_options("$<${is_program}:LINKER:--dynamic-linker,${old_libraries}/ld-2.17.so,-rpath,${old_libraries}>"
                 LINKER:--disable-new-dtags,-rpath,${conda}/lib:${PRODUCT})
add_compile_options(-Werror=implicit-function-declaration -Wno-deprecated-declarations)
add_compile_definitions(_GNU_SOURCE CL_USE_DEPRECATED_OPENCL_1_1_APIS CL_USE_DEPRECATED_OPENCL_1_2_APIS)
include_directories(${root}/include ${root}/src ${tests})
include_directories(SYSTEM ${kernel_headers} ${conda}/include)
link_directories(${conda}/lib)
set(system_libraries -pthread -ldl -lm)
set(internals ${PRODUCT}/src/libclferry_measuring.a ${PRODUCT}/src/libclferry_os_tool.a
    ${PRODUCT}/src/libclferry_os_guest.a ${PRODUCT}/libclferry.a OpenCL ${system_libraries})

add_executable(system ../system.c)
target_compile_options(system PRIVATE -fno-builtin)
target_link_libraries(system PRIVATE ${internals})
add_executable(library ../library.c)
target_link_libraries(library PRIVATE ${PRODUCT}/libclferry.so OpenCL ${system_libraries})
add_executable(old_app ${root}/examples/old_app.c)
target_link_libraries(old_app PRIVATE OpenCL)

# ---- Parts of the usual tests ----

function(uses_newer_calls target)
    target_compile_options(${target} PRIVATE -include ${CMAKE_CURRENT_SOURCE_DIR}/missing.h)
endfunction()

file(GLOB strict_sources CONFIGURE_DEPENDS ${tests}/strict/*.c)
add_library(strict_driver MODULE ${strict_sources})
set_target_properties(strict_driver PROPERTIES C_VISIBILITY_PRESET hidden)
target_compile_definitions(strict_driver PRIVATE CL_TARGET_OPENCL_VERSION=300 POCL_LIBRARY="${conda}/lib/libpocl.so.2")
target_link_libraries(strict_driver PRIVATE ${system_libraries})
uses_newer_calls(strict_driver)

add_library(test_support STATIC ${tests}/support/data.c ${tests}/support/devices.c ${tests}/support/fixture.c)
target_link_libraries(test_support PUBLIC ${internals} cmocka)
foreach(suite transfer/test_transfer buffer/test_buffer flow/test_flow)
    cmake_path(GET suite FILENAME name)
    add_executable(${name} ${tests}/${suite}.c)
    target_link_libraries(${name} PRIVATE test_support)
    uses_newer_calls(${name})
endforeach()

add_library(harness STATIC ${tests}/programs/harness.c)
target_include_directories(harness PUBLIC ${tests}/programs ${tests}/programs/semantics)
target_compile_definitions(harness PUBLIC CL_TARGET_OPENCL_VERSION=300)
target_link_libraries(harness PUBLIC OpenCL ${system_libraries})

function(add_program path)
    list(TRANSFORM ARGN PREPEND ${tests}/)
    file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
    cmake_path(GET path FILENAME name)
    cmake_path(GET path PARENT_PATH folder)
    add_executable(${name} ${sources})
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests/${folder} ENABLE_EXPORTS ON)
    target_link_libraries(${name} PRIVATE harness)
    uses_newer_calls(${name})
endfunction()
add_program(programs/semantics programs/semantics/*.c)
add_program(programs/random_program programs/random/*.c)
add_program(programs/legacy programs/legacy.c)
add_program(layer/run/run_signals layer/run/signals.c programs/semantics/tools.c)
add_executable(frees_early ${tests}/layer/preload/frees_early.c)
target_compile_options(frees_early PRIVATE -g -O0)
target_link_libraries(frees_early PRIVATE OpenCL)

add_library(late MODULE ${tests}/layer/attach/late.c)
set_target_properties(late PROPERTIES LIBRARY_OUTPUT_DIRECTORY tests/layer/attach)
target_link_libraries(late PRIVATE ${PRODUCT}/libclferry-attach.so OpenCL ${system_libraries})

add_library(minimal SHARED ${tests}/cross/board/driver.c ${tests}/cross/board/refusals.c)
add_executable(linked ${tests}/layer/preload/client.c)
target_link_libraries(linked PRIVATE minimal)
target_link_options(linked PRIVATE LINKER:-rpath,${here})
add_executable(loading ${tests}/layer/preload/client.c)
target_compile_definitions(loading PRIVATE LOADS_OPENCL)
target_link_libraries(loading PRIVATE -ldl)

# ---- What runs ----

file(GENERATE OUTPUT ${here}/pocl/pocl.icd CONTENT "${conda}/lib/libpocl.so.2\n")
file(GENERATE OUTPUT ${here}/strict/strict.icd CONTENT "$<TARGET_FILE:strict_driver>\n")
list(APPEND environment POCL_CACHE_DIR=${here}/pocl-cache)
set(on_pocl ${environment} OCL_ICD_VENDORS=${here}/pocl)
set(on_discrete ${environment} OCL_ICD_VENDORS=${here}/strict STRICT_DRIVER=$<TARGET_FILE:strict_driver>
    STRICT_MODEL=discrete)
# PoCL 7.1 crashes or hangs by itself in one of six random programs that release sub-buffers.
list(APPEND on_discrete RANDOM_WITHOUT=move_through_sub_buffer)

add_libc_test(unpack ${CMAKE_CURRENT_SOURCE_DIR}/unpack ${PRODUCT}/packages ${here} ${conda} ${old_libraries})
set_tests_properties(unpack PROPERTIES FIXTURES_SETUP unpacked)

set(environment ${on_pocl})
add_test_on_both_kernels(system ${libc_tests}/run-cases $<TARGET_FILE:system>)
add_test_on_both_kernels(tarball ${PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/test_tarball.py ${here})

set(environment ${on_discrete})
add_test_on_both_kernels(library ${libc_tests}/run-cases $<TARGET_FILE:library>)
foreach(suite transfer buffer flow)
    add_test_on_both_kernels(${suite} $<TARGET_FILE:test_${suite}>)
endforeach()
add_libc_test(run ${PYTHON} ${tests}/layer/run/test_run.py ${here} Forced)
add_libc_test(run-linux-3.10 $<TARGET_FILE:old_kernel> ${PYTHON} ${tests}/layer/run/test_run.py ${here} Choices)
add_libc_test(run-signals ${PYTHON} ${tests}/layer/run/test_guest.py ${here} Signals)
add_libc_test(late-linux-3.10 $<TARGET_FILE:old_kernel> ${PYTHON} ${tests}/layer/attach/test_late.py ${here} -k both_layers)
set_tests_properties(tarball tarball-linux-3.10 run run-linux-3.10 run-signals late-linux-3.10
                     PROPERTIES FIXTURES_REQUIRED unpacked COST 20)
