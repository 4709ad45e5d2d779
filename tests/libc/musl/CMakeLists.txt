# The library and the layers with musl, on the minimal driver of tests/cross. `make test-musl` sets it up. Debian has no
# Jansson or libdw for musl, so the command that starts the layers is the host's, from HOST_BUILD.
cmake_minimum_required(VERSION 3.21)
project(clferry_musl C)
set(CMAKE_BUILD_TYPE Release)
set(CMAKE_C_FLAGS_RELEASE -O2)
include(../common.cmake)

# musl-gcc leaves out the index of the unwind tables, which a compiler for musl has the linker make.
add_link_options(LINKER:--eh-frame-hdr)

link_host_headers(${CMAKE_BINARY_DIR}/headers CL xxhash.h)
set(OpenCL_INCLUDE_DIR ${CMAKE_BINARY_DIR}/headers CACHE PATH "")
set(XXHASH_INCLUDE_DIR ${CMAKE_BINARY_DIR}/headers CACHE PATH "")

# FindOpenCL keeps a target that exists.
add_library(OpenCL SHARED ${root}/tests/cross/board/driver.c ${root}/tests/cross/board/refusals.c)
set_target_properties(OpenCL PROPERTIES SOVERSION 1)
target_include_directories(OpenCL SYSTEM PUBLIC ${OpenCL_INCLUDE_DIR})
target_include_directories(OpenCL PRIVATE ${root}/include ${root}/src)
target_compile_definitions(OpenCL PRIVATE _GNU_SOURCE CL_USE_DEPRECATED_OPENCL_1_2_APIS)
add_library(OpenCL::OpenCL ALIAS OpenCL)
set(OpenCL_LIBRARY OpenCL)

set(CLFERRY_COMMAND ON)
set(CLFERRY_WERROR ON)
add_subdirectory(${root} clferry EXCLUDE_FROM_ALL)
add_custom_target(product ALL DEPENDS clferry clferry-preload clferry-run clferry-record clferry-attach clferry_os_tool)

add_library(find_object OBJECT find_object.c)
set_target_properties(find_object PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_definitions(find_object PRIVATE _GNU_SOURCE)
target_sources(clferry-record PRIVATE $<TARGET_OBJECTS:find_object>)
# A symbol that musl lacks would otherwise show only when the library is loaded.
foreach(library clferry clferry-run clferry-record clferry-attach)
    target_link_options(${library} PRIVATE LINKER:-z,defs)
endforeach()

get_directory_property(warnings DIRECTORY ${root} COMPILE_OPTIONS)
add_compile_options(${warnings})
add_compile_definitions(_GNU_SOURCE CL_USE_DEPRECATED_OPENCL_1_2_APIS)
include_directories(${root}/include ${root}/src)
include_directories(SYSTEM ${OpenCL_INCLUDE_DIR})

add_library(kernel_abi OBJECT ../kernel_abi.c)
target_include_directories(kernel_abi SYSTEM PRIVATE ${kernel_headers})

add_executable(system ../system.c)
target_compile_options(system PRIVATE -fno-builtin)
target_link_libraries(system PRIVATE clferry_os_guest)
add_executable(library ../library.c)
target_link_libraries(library PRIVATE clferry find_object)
foreach(program system library)
    add_test_on_both_kernels(${program} ${libc_tests}/run-cases $<TARGET_FILE:${program}>)
endforeach()

add_executable(check ${root}/tests/cross/board/check.c ${root}/src/measure/random_data.c)
target_link_libraries(check PRIVATE clferry_static)
execute_process(COMMAND getconf PAGESIZE OUTPUT_VARIABLE page_bytes OUTPUT_STRIP_TRAILING_WHITESPACE)
add_test_on_both_kernels(transfers $<TARGET_FILE:check> ${page_bytes})

# Programs for the layers.
set(client ${root}/tests/layer/preload/client.c)
add_executable(plain ${root}/tests/cross/board/plain.c)
target_compile_options(plain PRIVATE -g)
add_executable(linked ${client})
add_executable(fixed ${client})
target_compile_options(fixed PRIVATE -fno-pic)
target_link_options(fixed PRIVATE -no-pie)
add_library(early SHARED ${client})
target_compile_definitions(early PRIVATE STARTS_EARLY)
add_executable(guest guest.c)
target_compile_options(guest PRIVATE -g -O0)
foreach(target plain linked fixed early guest)
    target_link_libraries(${target} PRIVATE OpenCL)
endforeach()
add_executable(loading ${client})
target_compile_definitions(loading PRIVATE LOADS_OPENCL)
add_executable(opener opener.c)

add_test_on_both_kernels(layers ${PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/test_layers.py ${HOST_BUILD} ${CMAKE_BINARY_DIR})
