find_package(Python3 REQUIRED COMPONENTS Interpreter)
# The interpreter itself: a version manager's wrapper takes longer to start than many a test takes to run.
execute_process(COMMAND ${Python3_EXECUTABLE} -c "import sys; print(sys.executable, end='')"
                OUTPUT_VARIABLE Python3_EXECUTABLE COMMAND_ERROR_IS_FATAL ANY)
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
set(models mali mali-old mali-incoherent mali-plain intel-old intel-new intel-arc amd-apu amd-discrete rusticl-gpu
           old-apu shadow)
foreach(model discrete bare nvidia nvidia-moving nvidia-copying board-1.1 discrete-1.1 ${models})
    set(on_${model} OCL_ICD_VENDORS=${here}/strict STRICT_DRIVER=$<TARGET_FILE:strict_driver> STRICT_MODEL=${model})
endforeach()

# Machines with several devices. PoCL's `basic` device runs a kernel in the call that enqueues it.
set(on_basic-basic ${on_pocl} "POCL_DEVICES=basic basic" DISTINCT_DEVICES=2)
set(on_pthread-basic ${on_pocl} "POCL_DEVICES=pthread basic" DISTINCT_DEVICES=2)

set(POCL_CACHE ${here}/pocl-cache CACHE PATH "Where PoCL keeps the kernels that it compiles for the tests")
# intercept_tls_get_addr: the leak checker sometimes misjudges a driver's thread-local storage, and then crashes.
# CLFERRY_IGNORE_LOAD: the route of a transfer must not depend on the tests that run beside it.
# use_sigaltstack: a cancelled thread leaves its stack poisoned, which the runtime's own clean-up then reports.
set(environment XDG_CACHE_HOME=${here}/cache POCL_CACHE_DIR=${POCL_CACHE} OCL_ICD_FILENAMES= CLFERRY_DEVICE= CLFERRY_PROFILE=
    CLFERRY_STRATEGY= CLFERRY_THREADS= CLFERRY_POOL= CLFERRY_PIN_CACHE= CLFERRY_FORCE= OPENCL_LAYERS=
    CLFERRY_IGNORE_LOAD=1 PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}/support
    ASAN_OPTIONS=allocator_may_return_null=1:intercept_tls_get_addr=0:use_sigaltstack=0
    TSAN_OPTIONS=halt_on_error=1)

include(support/outcomes.cmake)

# A test without a label is part of the quick suite. The labels:
#   models   on the strict driver's model of a vendor's driver
#   drivers  on another real driver
#   cross    on another architecture or page size
#   tools    needs a program or a permission that the others do not
#   slow     takes more time than the quick suite can spare
# The time limit is there to turn a hang into a failure.
function(add_test_on driver name)
    add_test(NAME ${name}-${driver} COMMAND ${ARGN})
    set_tests_properties(${name}-${driver} PROPERTIES ENVIRONMENT "${environment};${on_${driver}}" TIMEOUT 600)
    report_skips(${name}-${driver})
    if(NOT driver MATCHES "^(pocl|discrete|bare|basic-basic|pthread-basic)$")
        add_label(models ${name}-${driver})
    endif()
endfunction()

# CTest starts the longest tests first, or they would run alone at the end. A fresh build has no times of its own.
function(takes_about seconds)
    set_tests_properties(${ARGN} PROPERTIES COST ${seconds})
endfunction()

add_library(test_support STATIC support/data.c support/devices.c support/fixture.c)
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC clferry_measuring PkgConfig::cmocka ${CMAKE_DL_LIBS})

function(add_suite name)
    add_executable(test_${name} test_${name}.c)
    target_link_libraries(test_${name} PRIVATE test_support)
    foreach(driver ${ARGN})
        add_test_on(${driver} ${name} test_${name})
    endforeach()
endfunction()

# On two platforms at once: rusticl, and PoCL or a model.
find_library(RUSTICL_ICD libRusticlOpenCL.so.1 ${tool_search})
foreach(first pocl strict)
    file(GENERATE OUTPUT ${here}/${first}-rusticl/rusticl.icd CONTENT "${RUSTICL_ICD}\n")
endforeach()
file(GENERATE OUTPUT ${here}/pocl-rusticl/pocl.icd CONTENT "${pocl_library}\n")
file(GENERATE OUTPUT ${here}/strict-rusticl/strict.icd CONTENT "$<TARGET_FILE:strict_driver>\n")

function(add_test_with_rusticl name)
    set(shared RUSTICL_ENABLE=llvmpipe DISTINCT_DEVICES=2)
    set(on_pocl-rusticl OCL_ICD_VENDORS=${here}/pocl-rusticl ${shared} CLFERRY_DEVICE=pocl)
    set(on_nvidia-rusticl ${on_nvidia} OCL_ICD_VENDORS=${here}/strict-rusticl ${shared} CLFERRY_DEVICE=Strict)
    foreach(pair pocl-rusticl nvidia-rusticl)
        add_test_on(${pair} ${name} ${ARGN})
        set_tests_properties(${name}-${pair} PROPERTIES LABELS drivers)
        disable_without(RUSTICL_ICD ${name}-${pair})
    endforeach()
endfunction()

function(add_script driver name script)
    add_test_on(${driver} ${name} ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${PROJECT_BINARY_DIR} ${ARGN})
endfunction()

function(add_examples driver)
    if(CLFERRY_EXAMPLES)
        foreach(example one_line round_trip legacy_call adopt heat image_pipeline mali camera stencil)
            add_test_on(${driver} example-${example} ${example})
        endforeach()
        add_test_on(${driver} example-video ${PROJECT_SOURCE_DIR}/tests/examples/test_video.sh $<TARGET_FILE:video>)
    endif()
endfunction()

set(drivers_for_ownership pocl discrete nvidia)
if(NOT CLFERRY_SANITIZE)
    list(APPEND drivers_for_ownership bare mali intel-new intel-arc amd-apu amd-discrete mali-incoherent rusticl-gpu)
endif()

# Distributions install OpenCV and PyOpenCL for their own Python, which need not be the first on the path.
find_program(SYSTEM_PYTHON python3 HINTS /usr/bin)

# One folder for each room of src, and then those that cut across the rooms.
foreach(folder os base device memory transfer buffer flow trace layer/run layer/record measure probe
               doctor cli programs examples models faults cpp)
    add_subdirectory(${folder})
endforeach()

# A sanitized library links only into sanitized programs.
if(NOT CLFERRY_SANITIZE)
    foreach(folder layer/preload layer/attach bench drivers cross real packaging harness)
        add_subdirectory(${folder})
    endforeach()
endif()
