# A sanitized program takes one compiler's runtime, so C++ is compiled by the partner of the C compiler.
if(CLFERRY_SANITIZE AND NOT CMAKE_CXX_COMPILER)
    cmake_path(GET CMAKE_C_COMPILER FILENAME c_name)
    cmake_path(GET CMAKE_C_COMPILER PARENT_PATH c_folder)
    string(REPLACE clang clang++ cxx_name ${c_name})
    string(REGEX REPLACE "g?cc" g++ cxx_name ${cxx_name})
    find_program(CMAKE_CXX_COMPILER ${cxx_name} HINTS ${c_folder} REQUIRED)
endif()
enable_language(CXX)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)

find_path(OPENCL_HPP_DIR CL/opencl.hpp HINTS ${OpenCL_INCLUDE_DIRS})
if(NOT OPENCL_HPP_DIR)
    message(FATAL_ERROR "The tests of the C++ binding need CL/opencl.hpp. Install opencl-clhpp-headers.")
endif()
include_directories(SYSTEM ${OPENCL_HPP_DIR})

# Unoptimised, which compiles in a third of the time.
add_compile_options(-O0 -g1 -Wpedantic)

add_library(cpp_harness STATIC harness.cpp)
target_include_directories(cpp_harness PUBLIC ..)
target_link_libraries(cpp_harness PUBLIC clferry::cpp PRIVATE PkgConfig::cmocka ${CMAKE_DL_LIBS})

add_executable(test_cpp test_transfers.cpp test_buffers.cpp test_flows.cpp test_streams.cpp)
target_link_libraries(test_cpp PRIVATE cpp_harness)
if(CLFERRY_SANITIZE)
    target_compile_definitions(test_cpp PRIVATE SANITIZED)
endif()
# One test asks for more memory than there is.
list(APPEND environment TSAN_OPTIONS=halt_on_error=1:allocator_may_return_null=1)
foreach(driver pocl discrete nvidia)
    add_test_on(${driver} cpp test_cpp)
endforeach()
# Only the tests with "devices" in their names: PoCL's `basic` device hangs when a user event releases a command.
add_test_on(basic-basic cpp test_cpp devices)

function(add_khronos_suite order standard)
    add_executable(test_khronos_${order} test_khronos.cpp)
    target_compile_definitions(test_khronos_${order} PRIVATE ${ARGN})
    target_link_libraries(test_khronos_${order} PRIVATE cpp_harness)
    set_target_properties(test_khronos_${order} PROPERTIES CXX_STANDARD ${standard})
    foreach(driver pocl discrete)
        add_test_on(${driver} cpp-khronos-${order} test_khronos_${order})
    endforeach()
endfunction()

# opencl.hpp comes last and throws, or comes first and returns codes.
add_khronos_suite(last 20)
if(NOT CLFERRY_SANITIZE)
    add_khronos_suite(first 17 KHRONOS_COMES_FIRST)
endif()
