# The suites on each model of a driver: tests/strict/models.c describes them.

add_suite(strict discrete)
add_suite(quirks)
add_suite(defaults)
add_suite(models)
target_link_options(test_models PRIVATE LINKER:--wrap=clock_gettime)

function(add_on_models suites)
    foreach(model ${ARGN})
        foreach(suite ${suites})
            add_test_on(${model} ${suite} test_${suite})
        endforeach()
    endforeach()
endfunction()

if(CLFERRY_SANITIZE)
    # ThreadSanitizer cannot follow the memory that the Mali models show at several addresses.
    add_on_models("quirks;dma_buf" intel-arc)
    if(CLFERRY_SANITIZE MATCHES address)
        add_on_models("quirks;dma_buf" mali)
    endif()
else()
    add_on_models("models;dma_buf" discrete bare ${models})
    add_on_models("device;transfer;buffer;adoption;sequences;flow_random;flow;flow_traffic;flow_order;simulation;faults"
                  ${models})
    # `discrete` covers the rest, but for this one's early read, which costs a small call a second wait.
    add_on_models("device;transfer;buffer;adoption;sequences;flow_random;flow;flow_order;simulation;faults" nvidia)
    add_on_models(quirks nvidia mali mali-old mali-incoherent intel-old intel-new intel-arc amd-apu amd-discrete)
    add_on_models(defaults discrete nvidia intel-arc amd-discrete rusticl-gpu)
    add_on_models(quirks nvidia-moving nvidia-copying)
    # That step of the random programs fails on NVIDIA's driver alone, which reads the write's source early.
    list(APPEND on_nvidia RANDOM_WITHOUT=relay_through_host)
    foreach(model nvidia ${models})
        add_examples(${model})
        add_script(${model} run-forced ../layer/run/test_run.py Forced)
        takes_about(6 run-forced-${model})
        add_script(${model} doctor-transparent ../doctor/test_doctor.py Transparent)
    endforeach()

    add_library(old_loader SHARED old_loader.c)
    target_include_directories(old_loader PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
    target_include_directories(old_loader SYSTEM PRIVATE ${OpenCL_INCLUDE_DIRS})
    target_compile_definitions(old_loader PRIVATE _GNU_SOURCE STRICT_LIBRARY="$<TARGET_FILE:strict_driver>")
    target_compile_options(old_loader PRIVATE -Wno-deprecated-declarations -Wno-missing-prototypes)
    target_link_libraries(old_loader PRIVATE ${CMAKE_DL_LIBS})
    target_link_options(old_loader PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/old_loader.map)
    set_target_properties(old_loader PROPERTIES OUTPUT_NAME OpenCL SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY old_loader
                                                C_VISIBILITY_PRESET default)
    add_on_models("device;transfer;buffer;adoption;sequences;flow_random;flow;flow_order;simulation;image_buffers;image_flows;devices"
                  board-1.1 discrete-1.1)
    foreach(model board-1.1 discrete-1.1)
        add_examples(${model})
        if(CLFERRY_EXAMPLES)
            add_script(${model} commands test_opencl_11.py)
        endif()
    endforeach()

    # The guide promises that these copy nothing, also on a Mali without coherence.
    if(CLFERRY_EXAMPLES)
        foreach(model mali mali-old mali-incoherent)
            foreach(example mali camera)
                add_test_on(${model} example-${example}-in-place ${example})
                set_tests_properties(example-${example}-in-place-${model} PROPERTIES
                                     PASS_REGULAR_EXPRESSION "are right. import, because .* 0 bytes copied")
            endforeach()
        endforeach()
    endif()
endif()
