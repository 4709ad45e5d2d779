# The suites on each model of a driver: tests/strict/models.c describes them.

function(add_model_suite name source)
    add_executable(test_${name} ${source})
    target_link_libraries(test_${name} PRIVATE test_support)
    target_link_options(test_${name} PRIVATE ${ARGN})
    set_target_properties(test_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${here})
endfunction()
add_model_suite(models test_models.c LINKER:--wrap=clock_gettime)
add_model_suite(dma_buf ../test_dma_buf.c LINKER:--wrap=ioctl,--wrap=poll)
add_model_suite(quirks test_quirks.c)

function(add_on_models suites)
    foreach(model ${ARGN})
        foreach(suite ${suites})
            add_test_on(${model} ${suite} test_${suite})
            set_tests_properties(${suite}-${model} PROPERTIES LABELS models)
        endforeach()
    endforeach()
endfunction()

add_test_on(pocl dma_buf test_dma_buf)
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
    add_on_models(quirks nvidia mali mali-old intel-old intel-new intel-arc amd-apu amd-discrete)
    # That step of the random programs fails on NVIDIA's driver alone, which reads the write's source early.
    list(APPEND on_nvidia RANDOM_WITHOUT=relay_through_host)
    foreach(model nvidia ${models})
        add_examples(${model})
        add_script(${model} run-forced ../test_run.py Forced)
        add_script(${model} doctor-transparent ../test_doctor.py Transparent)
    endforeach()
endif()
