# `run` and `doctor`. Wine's OpenCL.dll takes no layers, so these tests use the loader and driver of install-driver.
find_program(CLANG clang REQUIRED)
find_path(WINDOWS_DRIVER intelocl64.dll PATHS ${PROJECT_BINARY_DIR}/driver NO_CMAKE_FIND_ROOT_PATH REQUIRED)

set(programs ${tests}/programs)
set(includes ${tests} ${programs} ${CMAKE_CURRENT_SOURCE_DIR}/posix ${tests}/windows/posix ${OpenCL_INCLUDE_DIR})
set(definitions _GNU_SOURCE CL_TARGET_OPENCL_VERSION=300 CL_USE_DEPRECATED_OPENCL_1_1_APIS
    CL_USE_DEPRECATED_OPENCL_1_2_APIS)

add_library(program_harness STATIC ${programs}/harness.c posix/for_programs.c)
target_include_directories(program_harness PUBLIC ${includes})
target_compile_definitions(program_harness PUBLIC ${definitions})
target_compile_options(program_harness PUBLIC -O1 "SHELL:-include for_programs.h")
target_link_libraries(program_harness PUBLIC OpenCL::OpenCL winpthread)
target_link_options(program_harness INTERFACE -static -s)

foreach(program semantics random)
    file(GLOB sources CONFIGURE_DEPENDS ${programs}/${program}/*.c)
    add_executable(${program} ${sources})
    target_link_libraries(${program} PRIVATE program_harness)
endforeach()
add_executable(many_calls ${programs}/many_calls.c)
target_link_libraries(many_calls PRIVATE program_harness)

add_library(endings MODULE endings.c)
target_link_libraries(endings PRIVATE program_harness)

add_library(relay MODULE relay.c)
target_include_directories(relay SYSTEM PRIVATE ${OpenCL_INCLUDE_DIR})
target_compile_definitions(relay PRIVATE ${definitions})

add_executable(plain plain.c)
target_link_options(plain PRIVATE -municode)

# gcc writes no PDB file. As on Linux, only the cases have debug information, and they are not optimised.
file(GLOB cases CONFIGURE_DEPENDS ${programs}/habits/*_cases.c)
file(GLOB helpers CONFIGURE_DEPENDS ${programs}/habits/*.c)
list(REMOVE_ITEM helpers ${cases})
add_library(habits_helpers OBJECT ${helpers})
target_link_libraries(habits_helpers PRIVATE program_harness)
execute_process(COMMAND ${CMAKE_C_COMPILER} -print-libgcc-file-name OUTPUT_VARIABLE libgcc COMMAND_ERROR_IS_FATAL ANY)
cmake_path(GET libgcc PARENT_PATH gcc_folder)
list(TRANSFORM includes PREPEND -I)
list(TRANSFORM definitions PREPEND -D)
set(habits ${CMAKE_CURRENT_BINARY_DIR}/habits.exe) # a plain habits.exe would mean the target
add_custom_command(OUTPUT ${habits} VERBATIM COMMAND_EXPAND_LISTS
                   DEPENDS ${cases} ${programs}/habits/habits.h $<TARGET_OBJECTS:habits_helpers> program_harness
                   COMMAND ${CLANG} --target=x86_64-w64-mingw32 -std=c11 -O0 -g -gcodeview ${includes} ${definitions}
                           -include for_programs.h ${cases} $<TARGET_OBJECTS:habits_helpers>
                           $<TARGET_FILE:program_harness> ${OpenCL_LIBRARY} -static -lwinpthread -L${gcc_folder}
                           -fuse-ld=lld -Wl,--pdb=habits.pdb,-s -o habits.exe)
add_custom_target(habits ALL DEPENDS ${habits})
add_dependencies(habits habits_helpers)

set(on_intel PYTHONPATH=${tests}/support:${tests}/doctor CLFERRY_FORCE= CLFERRY_SUMMARY=)
# They take turns, since each lists its layers in the registry.
foreach(part Starting Run Doctor)
    string(TOLOWER ${part} name)
    add_test_on(intel layers-${name} ${PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/test_layers.py ${PROJECT_BINARY_DIR}
                ${WINDOWS_DRIVER} ${part})
    set_tests_properties(layers-${name}-intel PROPERTIES RESOURCE_LOCK registry COST 100)
endforeach()
