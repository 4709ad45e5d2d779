# What the library's targets need on Windows.
include(CheckCCompilerFlag)

# The folder `include` adds to the system's headers, or takes their place.
target_include_directories(clferry_internals BEFORE INTERFACE ${CMAKE_CURRENT_LIST_DIR}/include)
target_compile_definitions(clferry_internals INTERFACE _WIN32_WINNT=0x0A00 WIN32_LEAN_AND_MEAN)

# gcc aligns the stack to 16 bytes only, yet spills wider vectors to it with aligned moves.
set(unaligned_moves -Wa,-muse-unaligned-vector-move)
check_c_compiler_flag(${unaligned_moves} CLFERRY_HAS_UNALIGNED_MOVES)
if(CLFERRY_HAS_UNALIGNED_MOVES)
    set_property(SOURCE transfer/copy.c APPEND PROPERTY COMPILE_OPTIONS ${unaligned_moves})
endif()

set(system_libraries synchronization bcrypt ntdll)
target_link_libraries(clferry PRIVATE ${system_libraries})
target_link_libraries(clferry_static PRIVATE ${system_libraries})
list(TRANSFORM system_libraries PREPEND -l)
list(JOIN system_libraries " " flags)
set(CLFERRY_PRIVATE_LIBS ${flags} PARENT_SCOPE)

# The exports come from a list, so the header needs no macro to tell the DLL from the static library.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS clferry.map)
file(READ clferry.map nodes)
string(REGEX MATCHALL " ferry_[a-z0-9_]+" exports "${nodes}")
list(JOIN exports "\n" exports)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/clferry.def CONTENT "LIBRARY clferry.dll\nEXPORTS\n@exports@\n" @ONLY)
target_sources(clferry PRIVATE ${PROJECT_BINARY_DIR}/clferry.def)
target_link_options(clferry PRIVATE -static-libgcc)
set_target_properties(clferry PROPERTIES PREFIX "" RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
