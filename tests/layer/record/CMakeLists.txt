# What recording does to a program.
add_executable(guest guest.c guest_callbacks.c)
target_link_libraries(guest PRIVATE program_harness ${CMAKE_DL_LIBS})
# Or the program's own lazy binding would hide the recorder's use of the stack.
target_link_options(guest PRIVATE LINKER:-z,now)

if(CLFERRY_SANITIZE)
    return()
endif()

add_script(pocl channel test_channel.py Anywhere Bounds)
add_script(pocl channel-namespaces test_channel.py Namespaces)
add_script(pocl channel-other-user test_channel.py OtherUser)
add_script(pocl recorder test_recorder.py Guest Callbacks)

find_library(RUSTICL_ICD libRusticlOpenCL.so.1 ${tool_search})
file(GENERATE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/rusticl/driver.icd CONTENT "${RUSTICL_ICD}\n")
set(on_rusticl OCL_ICD_VENDORS=${CMAKE_CURRENT_BINARY_DIR}/rusticl RUSTICL_ENABLE=llvmpipe)
add_script(rusticl recorder test_recorder.py Callbacks)
set_tests_properties(recorder-rusticl PROPERTIES LABELS drivers)
disable_without(RUSTICL_ICD recorder-rusticl)

disable_unless_runs(channel-namespaces-pocl unshare -rmn mount -t tmpfs none /dev/shm)
disable_unless_runs(channel-other-user-pocl setpriv --reuid 65534 --regid 65534 --clear-groups true)
