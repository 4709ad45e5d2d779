# The C compiler builds the one file of C++, so that a sanitized build has one compiler's runtime.
add_custom_command(OUTPUT exceptions.o DEPENDS exceptions.cpp exceptions.h
                   COMMAND ${CMAKE_C_COMPILER} -x c++ -fPIC -c ${CMAKE_CURRENT_SOURCE_DIR}/exceptions.cpp -o exceptions.o)
add_library(exceptions STATIC exceptions.o)
set_target_properties(exceptions PROPERTIES LINKER_LANGUAGE C)

foreach(suite flow_random flow flow_traffic flow_order simulation)
    add_suite(${suite} pocl discrete bare)
endforeach()

set(drivers pocl discrete bare)
if(NOT CLFERRY_SANITIZE)
    list(APPEND drivers nvidia ${models})
endif()
foreach(suite stream_state unwinding read_only retained)
    add_suite(${suite} ${drivers})
endforeach()
add_suite(deadlocks discrete)
takes_about(14 deadlocks-discrete)
target_link_libraries(test_unwinding PRIVATE exceptions stdc++)

if(NOT CLFERRY_SANITIZE)
    # The shared library, under a program that has an unwinder of its own.
    add_executable(static_unwinder static_unwinder.c)
    target_link_libraries(static_unwinder PRIVATE clferry exceptions :libstdc++.a -static-libgcc)
    add_test_on(discrete static-unwinder static_unwinder)
    add_test_on(pocl library-needs ${CMAKE_CURRENT_SOURCE_DIR}/test_needs.sh ${CMAKE_READELF} $<TARGET_FILE:clferry>)

    set(triplets aarch64-linux-gnu arm-linux-gnueabihf)
    set(emulators qemu-aarch64 qemu-arm)
    foreach(triplet emulator IN ZIP_LISTS triplets emulators)
        find_program(${triplet}_COMPILER ${triplet}-gcc ${tool_search})
        find_program(${triplet}_QEMU ${emulator} ${tool_search})
        add_test_on(${triplet} unwinding ${CMAKE_CURRENT_SOURCE_DIR}/test_unwind_alone.sh ${triplet} ${${triplet}_QEMU})
        set_tests_properties(unwinding-${triplet} PROPERTIES LABELS cross)
        disable_without(${triplet}_COMPILER unwinding-${triplet})
        disable_without(${triplet}_QEMU unwinding-${triplet})
    endforeach()
endif()
