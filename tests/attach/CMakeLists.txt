# The ways in which a program can come by OpenCL.
set(CMAKE_C_VISIBILITY_PRESET default)
set(CMAKE_SKIP_BUILD_RPATH ON)
include_directories(../../src ../../include)
include_directories(SYSTEM ${OpenCL_INCLUDE_DIRS})
add_compile_definitions(_GNU_SOURCE CL_USE_DEPRECATED_OPENCL_1_1_APIS CL_USE_DEPRECATED_OPENCL_1_2_APIS
                        POCL_LIBRARY="${pocl_library}")
link_libraries(${CMAKE_DL_LIBS})

add_library(layerless SHARED layerless.c)
set_target_properties(layerless PROPERTIES OUTPUT_NAME OpenCL SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY layerless)
add_library(board SHARED layerless.c)
set_target_properties(board PROPERTIES LIBRARY_OUTPUT_DIRECTORY board)

add_executable(client_linked client.c)
target_link_libraries(client_linked PRIVATE layerless)
add_executable(client_board client.c)
target_link_libraries(client_board PRIVATE board)
add_executable(client_rpath client.c)
target_link_libraries(client_rpath PRIVATE layerless)
target_link_options(client_rpath PRIVATE LINKER:--disable-new-dtags LINKER:-rpath,${CMAKE_CURRENT_BINARY_DIR}/layerless)
add_library(client_plugin MODULE client.c)
target_link_libraries(client_plugin PRIVATE layerless)
add_executable(client_loading client.c)
target_compile_definitions(client_loading PRIVATE LOADS_OPENCL)

add_library(bystander MODULE bystander.c)

add_executable(static_program static_program.c)
target_link_options(static_program PRIVATE -static)
