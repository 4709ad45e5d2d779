# Plain OpenCL programs that know nothing of clferry.
add_library(program_harness STATIC harness.c)
target_include_directories(program_harness PUBLIC .)
target_compile_definitions(program_harness PUBLIC _GNU_SOURCE CL_TARGET_OPENCL_VERSION=300
                           CL_USE_DEPRECATED_OPENCL_1_1_APIS CL_USE_DEPRECATED_OPENCL_1_2_APIS)
target_link_libraries(program_harness PUBLIC OpenCL::OpenCL Threads::Threads)

function(add_program name pattern)
    file(GLOB sources CONFIGURE_DEPENDS ${pattern})
    add_executable(${name} ${sources})
    target_link_libraries(${name} PRIVATE program_harness)
endfunction()

add_program(semantics semantics/*.c)
add_program(random_program random/*.c)
add_program(legacy legacy.c)
add_program(many_calls many_calls.c)

file(GLOB remapping_sources CONFIGURE_DEPENDS remapping/*.c)
list(FILTER remapping_sources EXCLUDE REGEX "/main\\.c$")
add_library(remapping_cases OBJECT ${remapping_sources})
target_link_libraries(remapping_cases PUBLIC program_harness ${CMAKE_DL_LIBS})
add_library(remapping_walk OBJECT random_remapping/walk.c)
target_link_libraries(remapping_walk PUBLIC program_harness)
add_program(remapping remapping/main.c)
target_link_libraries(remapping PRIVATE remapping_cases)
add_program(random_remapping random_remapping/main.c)
target_link_libraries(random_remapping PRIVATE remapping_walk)
add_program(without_userfaultfd without_userfaultfd.c)
target_sources(without_userfaultfd PRIVATE remapping/seccomp.c)

add_subdirectory(habits)
