# clferry for another architecture, with a driver of its own and programs to run under qemu. tests/cross/build sets it
# up. Headers are the host's, and the libraries that the command links are left out.
cmake_minimum_required(VERSION 3.21)
project(clferry_board C)

set(root ${CMAKE_CURRENT_SOURCE_DIR}/../../..)
set(OpenCL_INCLUDE_DIR /usr/include CACHE PATH "")
set(XXHASH_INCLUDE_DIR /usr/include CACHE PATH "")
execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libm.so OUTPUT_VARIABLE placeholder
                OUTPUT_STRIP_TRAILING_WHITESPACE)
set(OpenCL_LIBRARY ${placeholder} CACHE FILEPATH "" FORCE)
foreach(absent jansson libdw)
    add_library(PkgConfig::${absent} INTERFACE IMPORTED GLOBAL)
endforeach()
set(CLFERRY_COMMAND ON)
set(CLFERRY_WERROR ON)
add_subdirectory(${root} clferry EXCLUDE_FROM_ALL)
target_link_options(clferry_command PRIVATE LINKER:--unresolved-symbols=ignore-all)

foreach(target clferry_measuring clferry_doctor clferry_command clferry-run clferry-record)
    target_compile_options(${target} PRIVATE -g0)
endforeach()

get_directory_property(warnings DIRECTORY ${root} COMPILE_OPTIONS)
add_compile_options(${warnings})
add_compile_definitions(_GNU_SOURCE CL_USE_DEPRECATED_OPENCL_1_2_APIS)
include_directories(${root}/include ${root}/src)

add_library(OpenCL SHARED driver.c refusals.c)
set_target_properties(OpenCL PROPERTIES SOVERSION 1)
set_source_files_properties(driver.c PROPERTIES COMPILE_OPTIONS -Wno-unused-parameter)
add_executable(plain plain.c)
target_link_libraries(plain PRIVATE OpenCL)
target_compile_options(plain PRIVATE -funwind-tables)

add_executable(bound ../../layer/preload/client.c)
target_link_libraries(bound PRIVATE OpenCL)
target_link_options(bound PRIVATE LINKER:-z,now,-z,relro)
add_executable(loading ../../layer/preload/client.c)
target_compile_definitions(loading PRIVATE LOADS_OPENCL)
target_link_libraries(loading PRIVATE ${CMAKE_DL_LIBS})

# Static, since the C library of 32-bit ARM is aligned for small pages only.
add_executable(check check.c driver.c refusals.c ${root}/src/measure/random_data.c)
target_link_libraries(check PRIVATE $<TARGET_FILE:clferry_static>)
target_link_options(check PRIVATE -static LINKER:-z,max-page-size=65536)
add_dependencies(check clferry_static clferry clferry-preload clferry-run clferry-record)

# The sizes are the same on every 64-bit architecture, so only a 32-bit one can break the command anew.
if(CMAKE_SIZEOF_VOID_P EQUAL 4)
    add_dependencies(check clferry_command)
endif()
