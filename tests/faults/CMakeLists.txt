# Failures of the driver and the system. The soak needs no cmocka, so it runs wherever the command does.
file(GLOB job_sources CONFIGURE_DEPENDS jobs/*.c)
add_library(fault_jobs STATIC ${job_sources} check.c usage.c)
target_include_directories(fault_jobs PUBLIC ..)
target_link_libraries(fault_jobs PUBLIC clferry_measuring)

add_executable(soak soak.c)
target_link_libraries(soak PRIVATE fault_jobs)

file(GLOB injector_sources CONFIGURE_DEPENDS inject/*.c)
add_library(fault_injector OBJECT ${injector_sources})
target_link_libraries(fault_injector PUBLIC fault_jobs)
foreach(call malloc calloc aligned_alloc posix_memalign realloc free tsearch tdelete asprintf fopen fdopen realpath
             opendir mmap mmap64 mremap pthread_create)
    target_link_options(fault_injector INTERFACE LINKER:--wrap=${call})
endforeach()

add_executable(sweep_library sweep_library.c)
target_link_libraries(sweep_library PRIVATE fault_injector)

add_library(layer_attachment OBJECT layers/attach.c)
add_library(layer_sweep OBJECT layers/sweep.c)
target_compile_definitions(layer_sweep PRIVATE POCL_LIBRARY="${pocl_library}")
target_link_libraries(layer_attachment PRIVATE clferry_os_tool fault_jobs)
target_link_libraries(layer_sweep PRIVATE fault_jobs)
foreach(layer run record)
    add_executable(sweep_${layer} $<TARGET_OBJECTS:layer_sweep>)
    add_executable(${layer}_cases layers/${layer}_cases.c)
    foreach(program sweep_${layer} ${layer}_cases)
        target_link_libraries(${program} PRIVATE layer_attachment ${layer}_objects fault_injector)
    endforeach()
endforeach()

file(GLOB hardship_sources CONFIGURE_DEPENDS hardships/*.c)
add_executable(hardships ${hardship_sources})
target_compile_definitions(hardships PRIVATE SHARED_LIBRARY="$<TARGET_FILE:clferry>")
target_link_libraries(hardships PRIVATE fault_jobs)
target_link_options(hardships PRIVATE LINKER:--wrap=fsync)
add_dependencies(hardships clferry)

add_suite(faults discrete bare)
add_test_on(pocl soak soak --operations 3000 --largest 600K)
add_test_on(pocl sweep-library sweep_library quick 4)
add_test_on(pocl hardships hardships calls_after_fork fork_before_opening exit_in_flight exit_behind_gate
            tickets_during_exit dlclose_in_flight read_only_destinations unusable_cache many_writers)
add_test_on(discrete run-cases run_cases)
if(NOT CLFERRY_SANITIZE STREQUAL thread)
    add_test_on(discrete sweep-library sweep_library quick 4)
    add_test_on(bare hardships hardships low_memlock)
endif()

# The rest runs the same code again, or forks too often for a sanitizer.
if(NOT CLFERRY_SANITIZE)
    foreach(model mali intel-arc nvidia)
        set(on_${model} ${on_discrete} STRICT_MODEL=${model})
        add_test_on(${model} sweep-library sweep_library quick 2)
    endforeach()
    add_test_on(discrete sweep-run sweep_run quick)
    takes_about(12 sweep-run-discrete)
    add_test_on(discrete sweep-record sweep_record quick)
    foreach(case exit-under-lists join-under-lists join-under-log exit-in-driver stop)
        add_test_on(discrete record-${case} record_cases ${case})
    endforeach()
    add_test_on(pocl limits hardships one_cpu file_backed_memory)
    add_test_on(discrete limits hardships file_backed_memory)
    add_test_on(pocl large-offsets hardships large_offsets)
    add_test_on(pocl fault-coverage ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/test_coverage.py
                ${PROJECT_SOURCE_DIR}/src/clferry.map $<TARGET_FILE:fault_jobs> $<TARGET_FILE:sweep_library>
                $<JOIN:$<TARGET_OBJECTS:hardships>,:> $<TARGET_FILE:clferry_static>
                $<TARGET_FILE:clferry_os_guest> $<JOIN:$<TARGET_OBJECTS:run_objects>,:>
                $<JOIN:$<TARGET_OBJECTS:record_objects>,:>)
endif()
