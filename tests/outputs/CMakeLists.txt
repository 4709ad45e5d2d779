# The files that the commands write, and what recording does to a program.
add_executable(guest guest.c guest_callbacks.c)
target_link_libraries(guest PRIVATE program_harness ${CMAKE_DL_LIBS})
# Or the program's own lazy binding would hide the recorder's use of the stack.
target_link_options(guest PRIVATE LINKER:-z,now)

add_executable(test_file test_file.c)
target_link_libraries(test_file PRIVATE test_support)
add_test_on(pocl file test_file)

if(CLFERRY_SANITIZE)
    return()
endif()

list(APPEND environment PYTHONPATH=${PROJECT_SOURCE_DIR}/tests)
add_script(pocl output-files test_files.py)
add_script(pocl trace-privacy test_privacy.py)
add_script(pocl channel test_channel.py Anywhere Bounds)
add_script(pocl channel-namespaces test_channel.py Namespaces)
add_script(pocl channel-other-user test_channel.py OtherUser)
add_script(pocl recorder test_recorder.py Guest Callbacks)

find_library(RUSTICL_ICD libRusticlOpenCL.so.1 ${tool_search})
file(GENERATE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/rusticl/driver.icd CONTENT "${RUSTICL_ICD}\n")
set(on_rusticl OCL_ICD_VENDORS=${CMAKE_CURRENT_BINARY_DIR}/rusticl RUSTICL_ENABLE=llvmpipe)
add_script(rusticl recorder test_recorder.py Callbacks)
disable_without(RUSTICL_ICD recorder-rusticl)

function(disable_unless_runs test)
    execute_process(COMMAND ${ARGN} RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
    if(NOT status EQUAL 0 AND CLFERRY_TEST_EVERYTHING)
        list(JOIN ARGN " " command)
        message(FATAL_ERROR "The test ${test} needs `${command}` to work.")
    elseif(NOT status EQUAL 0)
        set_tests_properties(${test} PROPERTIES DISABLED ON)
    endif()
endfunction()
disable_unless_runs(channel-namespaces-pocl unshare -rmn mount -t tmpfs none /dev/shm)
disable_unless_runs(channel-other-user-pocl setpriv --reuid 65534 --regid 65534 --clear-groups true)
