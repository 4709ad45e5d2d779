# The tests of a build for Windows. They run under Wine, whose OpenCL.dll passes calls on to this machine's drivers.
# `make test-windows` starts CTest through with-wine.
enable_language(CXX)
find_program(WINE wine REQUIRED)
find_program(PYTHON python3 REQUIRED)
find_program(NATIVE_CC cc REQUIRED)
find_path(CMOCKA_INCLUDE_DIR cmocka.h REQUIRED)
find_library(CMOCKA_LIBRARY cmocka REQUIRED)
find_file(CMOCKA_DLL cmocka.dll PATH_SUFFIXES bin PATHS / REQUIRED)
find_file(POCL_ICD pocl.icd PATHS /etc/OpenCL/vendors NO_CMAKE_FIND_ROOT_PATH REQUIRED)
file(STRINGS ${POCL_ICD} pocl_library LIMIT_COUNT 1)

set(here ${CMAKE_CURRENT_BINARY_DIR})
cmake_path(GET CMAKE_CURRENT_SOURCE_DIR PARENT_PATH tests)
file(COPY ${CMOCKA_DLL} DESTINATION ${here})

# ---- The drivers, which are Linux's ----

file(GLOB strict_sources CONFIGURE_DEPENDS ${tests}/strict/*.c)
add_custom_command(OUTPUT libstrict.so DEPENDS ${strict_sources} ${tests}/strict/state.h ${tests}/strict/strict.h VERBATIM
                   COMMAND ${NATIVE_CC} -std=c11 -O1 -shared -fPIC -fvisibility=hidden -pthread -D_GNU_SOURCE
                           -DCL_TARGET_OPENCL_VERSION=300 -DCL_USE_DEPRECATED_OPENCL_1_1_APIS
                           -DCL_USE_DEPRECATED_OPENCL_1_2_APIS "-DPOCL_LIBRARY=\"${pocl_library}\"" ${strict_sources}
                           -ldl -o libstrict.so)
add_custom_command(OUTPUT libwine_signals.so DEPENDS ${tests}/support/wine_signals.c VERBATIM
                   COMMAND ${NATIVE_CC} -shared -fPIC -D_GNU_SOURCE ${tests}/support/wine_signals.c -ldl
                           -o libwine_signals.so)
add_custom_target(strict_driver ALL DEPENDS libstrict.so libwine_signals.so)
file(GENERATE OUTPUT ${here}/pocl/pocl.icd CONTENT "${pocl_library}\n")
file(GENERATE OUTPUT ${here}/strict/strict.icd CONTENT "${here}/libstrict.so\n")

# The cases of the shared suites that are about Linux's signals, cancellation, /proc, pipes and links, and those that
# lend memory.
string(JOIN " " only_on_linux a_threaded_stage_gets_its_own_faults_and_no_other_signal a_device_or_a_pipe_is_not_read
       workers_sleep_when_idle_and_end_with_the_device a_saved_profile_is_found_again
       a_cancelled_viewer_leaves_the_snapshot_usable
       links_are_followed_and_lock_the_targets_folder a_pipe_is_written_to_and_never_waited_for)
string(JOIN " " need_destructor_callbacks the_probes_kernels_let_go_of_lent_memory
       the_experiments_find_what_the_driver_does_with_lent_memory pinning_adopted_memory_takes_no_device_memory)

# `wine` is PoCL as Wine shows it. The others have what native_driver.c adds.
set(on_wine OCL_ICD_VENDORS=${here}/pocl "SKIPPED_TESTS= ${only_on_linux} ${need_destructor_callbacks} ")
set(whole WHOLE_DRIVER=1 "SKIPPED_TESTS= ${only_on_linux} ")
set(on_pocl OCL_ICD_VENDORS=${here}/pocl ${whole})
set(on_pthread-basic ${on_pocl} "POCL_DEVICES=pthread basic" DISTINCT_DEVICES=2)
set(on_nvidia OCL_ICD_VENDORS=${here}/strict STRICT_DRIVER=libstrict.so STRICT_MODEL=nvidia ${whole})

set(POCL_CACHE ${here}/pocl-cache CACHE PATH "Where PoCL keeps the kernels that it compiles for the tests")
set(environment POCL_CACHE_DIR=${POCL_CACHE} OCL_ICD_FILENAMES= OPENCL_LAYERS= CLFERRY_DEVICE= CLFERRY_PROFILE=
    CLFERRY_STRATEGY= CLFERRY_THREADS= CLFERRY_POOL= CLFERRY_PIN_CACHE= CLFERRY_IGNORE_LOAD=1
    WINEPATH=${PROJECT_BINARY_DIR} LD_PRELOAD=${here}/libwine_signals.so)

# The time limit is there to turn a hang into a failure.
function(add_test_on driver name)
    add_test(NAME ${name}-${driver} COMMAND ${ARGN})
    set_tests_properties(${name}-${driver} PROPERTIES ENVIRONMENT "${environment};${on_${driver}}" TIMEOUT 600)
endfunction()

# ---- Suites ----

add_library(test_support STATIC ${tests}/support/data.c ${tests}/support/devices.c ${tests}/support/fixture.c
            ${tests}/device/profile/files.c ${tests}/flow/exceptions.cpp posix/posix.c native_driver.c)
target_include_directories(test_support PUBLIC ${tests} posix)
target_include_directories(test_support SYSTEM PUBLIC ${CMOCKA_INCLUDE_DIR})
target_compile_options(test_support PUBLIC -O1 "$<$<COMPILE_LANGUAGE:C>:SHELL:-include posix.h>")
target_compile_definitions(test_support PUBLIC SAVED_PROFILES="${tests}/device/profile/saved")
target_link_libraries(test_support PUBLIC clferry_measuring ${CMOCKA_LIBRARY} winpthread)
target_link_options(test_support INTERFACE -static -s)
foreach(call clSetMemObjectDestructorCallback clReleaseMemObject clGetExtensionFunctionAddressForPlatform
        fy_global_function)
    target_link_options(test_support INTERFACE LINKER:--wrap=${call},--undefined=__wrap_${call})
endforeach()

# Arguments: the suite as FOLDER/NAME, and its drivers.
function(add_suite suite)
    cmake_path(GET suite PARENT_PATH folder)
    cmake_path(GET suite FILENAME name)
    add_executable(test_${name} ${tests}/${folder}/test_${name}.c)
    target_link_libraries(test_${name} PRIVATE test_support)
    foreach(driver ${ARGN})
        add_test_on(${driver} ${name} ${WINE} $<TARGET_FILE:test_${name}>)
    endforeach()
endfunction()

foreach(suite base/text base/params transfer/copy device/profile/profile_reading device/profile/profile_saving)
    add_suite(${suite} pocl)
endforeach()
foreach(suite device/device memory/adoption buffer/buffer buffer/ownership flow/flow flow/simulation flow/unwinding)
    add_suite(${suite} wine pocl nvidia)
endforeach()
foreach(suite transfer/transfer transfer/events)
    add_suite(${suite} wine nvidia)
endforeach()
foreach(suite transfer/progress buffer/image_buffers flow/flow_order flow/stream_state flow/read_only flow/retained
        flow/short_items flow/image_flows)
    add_suite(${suite} nvidia)
endforeach()
foreach(suite device/profile/profile_edits buffer/sequences flow/flow_random)
    add_suite(${suite} pocl)
endforeach()
# It waits for the process to be idle, which the polling in native_driver.c would prevent.
add_suite(flow/deadlocks wine)
add_suite(flow/devices pthread-basic)
add_suite(flow/device_pipelines pthread-basic)
add_suite(transfer/device_copy pthread-basic)

add_suite(windows/system pocl)
add_suite(windows/files pocl)
add_suite(windows/differences nvidia)

# ---- The C++ binding ----

# winpthreads ends a thread with longjmp, which runs no destructors.
string(JOIN " " only_on_linux_in_cpp a_dma_buf_goes_back_to_its_other_users
       the_child_of_a_fork_is_refused_and_can_end_its_objects a_destructor_puts_off_a_pending_cancellation
       cancellation_in_a_device_stage_ends_the_callers_thread
       cancellation_in_a_cpu_stage_ends_the_callers_thread_on_one_device
       cancellation_in_a_cpu_stage_ends_the_callers_thread_on_two_devices)
add_executable(test_cpp skip_cases.c)
foreach(part harness test_transfers test_buffers test_flows test_streams)
    target_sources(test_cpp PRIVATE ${tests}/cpp/${part}.cpp)
endforeach()
target_compile_features(test_cpp PRIVATE cxx_std_17)
target_compile_options(test_cpp PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:SHELL:-Wa,-mbig-obj -include for_cpp.h -D_cmocka_run_group_tests=run_unless_skipped>")
target_link_libraries(test_cpp PRIVATE test_support)
add_test_on(nvidia cpp ${WINE} $<TARGET_FILE:test_cpp>)
set_property(TEST cpp-nvidia APPEND PROPERTY ENVIRONMENT "SKIPPED_TESTS= ${only_on_linux_in_cpp} ")

# ---- The DLL, the examples and the command, on nothing but what Wine offers ----

add_executable(plugin_host plugin_host.c)
foreach(library clferry clferry_static)
    add_library(${library}_plugin MODULE plugin.c)
    target_link_libraries(${library}_plugin PRIVATE ${library} -static-libgcc)
    foreach(ending unload exit ExitProcess)
        # CTest ignores the exit status of a test that has a pattern to pass.
        add_test_on(nvidia ${library}-${ending} sh -c [["$@" || echo "the host has failed: $?"]] sh
                    ${WINE} $<TARGET_FILE:plugin_host> lib${library}_plugin.dll ${ending})
        set_tests_properties(${library}-${ending}-nvidia PROPERTIES PASS_REGULAR_EXPRESSION "the plugin has closed"
                             FAIL_REGULAR_EXPRESSION "the host has failed")
    endforeach()
endforeach()
# The module that holds the library's code stays loaded.
set_tests_properties(clferry-unload-nvidia PROPERTIES PASS_REGULAR_EXPRESSION "closed.*loaded: plugin 0, clferry 1")
set_tests_properties(clferry_static-unload-nvidia PROPERTIES PASS_REGULAR_EXPRESSION "plugin 1, clferry 0.*closed")

add_test_on(wine microsoft ${CMAKE_CURRENT_SOURCE_DIR}/microsoft/test.sh ${PROJECT_BINARY_DIR} ${OpenCL_INCLUDE_DIR})
add_test_on(wine install ${CMAKE_CURRENT_SOURCE_DIR}/test_install.sh ${PROJECT_BINARY_DIR})
add_executable(in_own_appdata in_own_appdata.c)
foreach(driver wine nvidia)
    add_test_on(${driver} command ${PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/test_command.py ${PROJECT_BINARY_DIR}
                ${CMAKE_OBJDUMP})
endforeach()

if(CLFERRY_EXAMPLES)
    foreach(example one_line round_trip legacy_call adopt heat mali stencil)
        add_test_on(wine example-${example} ${WINE} $<TARGET_FILE:${example}>)
    endforeach()
    file(GENERATE OUTPUT video CONTENT "#!/bin/sh\nexec wine '$<TARGET_FILE:video>'\n"
         FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
    add_test_on(wine example-video ${tests}/examples/test_video.sh ${here}/video)
endif()

add_subdirectory(layers)
