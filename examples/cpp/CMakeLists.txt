# The C++ examples build against an installed clferry. They also need opencl.hpp.
cmake_minimum_required(VERSION 3.21)
project(clferry_cpp_examples CXX)
find_package(clferry REQUIRED)

foreach(example twice tour)
    add_executable(${example} ${example}.cpp)
    target_link_libraries(${example} PRIVATE clferry::cpp)
endforeach()
