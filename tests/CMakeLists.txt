find_package(Python3 REQUIRED COMPONENTS Interpreter)
find_package(PkgConfig REQUIRED)
pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

find_file(POCL_ICD pocl.icd PATHS /etc/OpenCL/vendors DOC "PoCL's .icd file")
if(NOT POCL_ICD)
    message(FATAL_ERROR "The tests need PoCL. Install pocl-opencl-icd, or set POCL_ICD to its .icd file.")
endif()
file(STRINGS ${POCL_ICD} pocl_library LIMIT_COUNT 1)

file(GLOB strict_sources CONFIGURE_DEPENDS strict/*.c)
add_library(strict_driver MODULE ${strict_sources})
target_compile_definitions(strict_driver PRIVATE _GNU_SOURCE CL_TARGET_OPENCL_VERSION=300
                           CL_USE_DEPRECATED_OPENCL_1_1_APIS CL_USE_DEPRECATED_OPENCL_1_2_APIS
                           POCL_LIBRARY="${pocl_library}")
target_include_directories(strict_driver SYSTEM PRIVATE ${OpenCL_INCLUDE_DIRS})
target_link_libraries(strict_driver PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

# Each test sees one driver, whatever else the machine has.
set(here ${CMAKE_CURRENT_BINARY_DIR})
file(GENERATE OUTPUT ${here}/pocl/pocl.icd CONTENT "${pocl_library}\n")
file(GENERATE OUTPUT ${here}/strict/strict.icd CONTENT "$<TARGET_FILE:strict_driver>\n")
set(on_pocl OCL_ICD_VENDORS=${here}/pocl)
# tests/strict/models.c describes these.
set(models mali mali-old mali-plain intel-old intel-new intel-arc amd-apu amd-discrete old-apu shadow)
foreach(model discrete bare nvidia ${models})
    set(on_${model} OCL_ICD_VENDORS=${here}/strict STRICT_DRIVER=$<TARGET_FILE:strict_driver> STRICT_MODEL=${model})
endforeach()

set(POCL_CACHE ${here}/pocl-cache CACHE PATH "Where PoCL keeps the kernels that it compiles for the tests")
# intercept_tls_get_addr: the leak checker sometimes misjudges a driver's thread-local storage, and then crashes.
set(environment XDG_CACHE_HOME=${here}/cache POCL_CACHE_DIR=${POCL_CACHE} OCL_ICD_FILENAMES= CLFERRY_DEVICE= CLFERRY_PROFILE=
    CLFERRY_STRATEGY= CLFERRY_THREADS= CLFERRY_POOL= CLFERRY_FORCE= OPENCL_LAYERS=
    ASAN_OPTIONS=allocator_may_return_null=1:intercept_tls_get_addr=0
    TSAN_OPTIONS=halt_on_error=1)

# The time limit is there to turn a hang into a failure.
function(add_test_on driver name)
    add_test(NAME ${name}-${driver} COMMAND ${ARGN})
    set_tests_properties(${name}-${driver} PROPERTIES ENVIRONMENT "${environment};${on_${driver}}" TIMEOUT 240)
endfunction()

# CTest lists a disabled test as not run.
option(CLFERRY_TEST_EVERYTHING "Fail, rather than disable tests, where a driver or a tool is missing" OFF)
if(CLFERRY_TEST_EVERYTHING)
    set(tool_search REQUIRED)
endif()
function(disable_without variable)
    if(NOT ${variable})
        set_tests_properties(${ARGN} PROPERTIES DISABLED ON)
    endif()
endfunction()

add_library(test_support STATIC support/data.c support/fixture.c)
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC clferry_measuring PkgConfig::cmocka ${CMAKE_DL_LIBS})

function(add_suite name)
    add_executable(test_${name} test_${name}.c)
    target_link_libraries(test_${name} PRIVATE test_support)
    foreach(driver ${ARGN})
        add_test_on(${driver} ${name} test_${name})
    endforeach()
endfunction()

add_suite(units pocl)
add_suite(judgement pocl)
add_suite(trace pocl)
target_link_libraries(test_trace PRIVATE clferry_doctor)
target_compile_definitions(test_trace PRIVATE TRACES="${CMAKE_CURRENT_SOURCE_DIR}/traces")
foreach(suite device transfer buffer adoption sequences flow_random flow flow_traffic flow_order simulation)
    add_suite(${suite} pocl discrete bare)
endforeach()
add_suite(faults discrete bare)
add_suite(strict discrete)

foreach(driver pocl bare)
    add_test_on(${driver} command ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/test_command.py
                $<TARGET_FILE:clferry_command>)
endforeach()
function(add_examples driver)
    if(CLFERRY_EXAMPLES)
        foreach(example one_line round_trip legacy_call adopt heat image_pipeline camera)
            add_test_on(${driver} example-${example} ${example})
        endforeach()
        add_test_on(${driver} example-video ${PROJECT_SOURCE_DIR}/tests/test_video.sh $<TARGET_FILE:video>)
    endif()
endfunction()
foreach(driver pocl discrete bare)
    add_examples(${driver})
endforeach()
if(TARGET blas_stage)
    add_test_on(pocl example-blas_stage blas_stage)
endif()

add_subdirectory(programs)
function(add_script driver name script)
    add_test_on(${driver} ${name} ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${PROJECT_BINARY_DIR} ${ARGN})
endfunction()
add_script(discrete run-forced test_run.py Forced)
add_script(discrete doctor-transparent test_doctor.py Transparent)
add_subdirectory(models)
add_subdirectory(faults)
add_subdirectory(library)
add_subdirectory(flow)
add_subdirectory(profile)
add_subdirectory(run)
add_subdirectory(outputs)

# A sanitized library links only into sanitized programs.
if(NOT CLFERRY_SANITIZE)
    add_subdirectory(drivers)
    add_subdirectory(cross)
    add_subdirectory(attach)
    add_script(pocl attach test_attach.py)
    add_script(pocl pages test_pages.py)
    add_script(pocl doctor test_doctor.py)
    add_script(bare run-forced test_run.py Forced)
    add_script(pocl run-forced test_run.py Forced)
    # Distributions install OpenCV and PyOpenCL for their own Python, which need not be the first on the path.
    find_program(SYSTEM_PYTHON python3 HINTS /usr/bin)
    foreach(driver pocl discrete)
        add_script(${driver} run-unforced test_run.py Unforced Choices)
        add_script(${driver} findings test_findings.py)
        add_script(${driver} real-programs test_real_programs.py ${SYSTEM_PYTHON})
    endforeach()
    add_script(pocl peers test_peers.py ${SYSTEM_PYTHON})
    add_script(pocl manual test_manual.py)
    add_script(pocl packages test_packages.py)
    add_test_on(pocl install ${CMAKE_CURRENT_SOURCE_DIR}/test_install.sh ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}
                ${CMAKE_INSTALL_LIBDIR})
endif()
