# <clferry.hpp> on the shared library. It is a target of its own so that programs of clferry.h need no C++17.
add_library(clferry_cpp INTERFACE)
add_library(clferry::cpp ALIAS clferry_cpp)
set_target_properties(clferry_cpp PROPERTIES EXPORT_NAME cpp)
target_compile_features(clferry_cpp INTERFACE cxx_std_17)
target_link_libraries(clferry_cpp INTERFACE clferry Threads::Threads)
