# The suites on real drivers besides PoCL. test_driver.py works out what a driver cannot run.
set(CLFERRY_TEST_ICDS "" CACHE STRING "More drivers to test on, as a list of NAME=FILE.icd")

foreach(program flaws mistakes)
    add_executable(${program} ${program}.c)
    target_link_libraries(${program} PRIVATE program_harness)
endforeach()

function(add_driver driver library)
    set(folder ${CMAKE_CURRENT_BINARY_DIR}/${driver})
    file(GENERATE OUTPUT ${folder}/driver.icd CONTENT "${library}\n")
    set(on_${driver} OCL_ICD_VENDORS=${folder} XDG_CACHE_HOME=${folder}/cache ${ARGN})
    foreach(part Flaws Suites Programs Examples LeftOut)
        string(TOLOWER ${part} name)
        string(REPLACE leftout left-out name ${name})
        add_script(${driver} ${name} test_driver.py ${part})
        set_tests_properties(${name}-${driver} PROPERTIES LABELS drivers FIXTURES_REQUIRED flaws-${driver})
        disable_without(library ${name}-${driver})
    endforeach()
    set_tests_properties(flaws-${driver} PROPERTIES FIXTURES_SETUP flaws-${driver} FIXTURES_REQUIRED "")
    takes_about(25 flaws-${driver} suites-${driver} programs-${driver} examples-${driver})
    # The notes are whole only once the others have run.
    set_tests_properties(suites-${driver} programs-${driver} examples-${driver} PROPERTIES FIXTURES_SETUP notes-${driver})
    set_tests_properties(left-out-${driver} PROPERTIES FIXTURES_REQUIRED notes-${driver}
                                                       SKIP_REGULAR_EXPRESSION "Left out: ")
endfunction()

# The `oclgrind` command would bypass the loader, and with it the layers.
find_library(OCLGRIND_ICD oclgrind-rt-icd PATH_SUFFIXES oclgrind ${tool_search})
add_driver(oclgrind ${OCLGRIND_ICD} OCLGRIND_CHECK_API=1 OCLGRIND_NUM_THREADS=1)

add_driver(rusticl ${RUSTICL_ICD} RUSTICL_ENABLE=llvmpipe)

foreach(entry ${CLFERRY_TEST_ICDS})
    if(NOT entry MATCHES "^([A-Za-z0-9_]+)=(.+)$")
        message(FATAL_ERROR "CLFERRY_TEST_ICDS: \"${entry}\" is not like intel=/etc/OpenCL/vendors/intel.icd")
    endif()
    set(driver ${CMAKE_MATCH_1})
    file(STRINGS ${CMAKE_MATCH_2} library LIMIT_COUNT 1)
    add_driver(${driver} ${library})
endforeach()
