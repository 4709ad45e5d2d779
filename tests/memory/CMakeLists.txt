add_suite(adoption pocl discrete bare)

# The model of NVIDIA's pins, and the programs that would meet a stale one.
add_executable(pinning pinning.c)
target_include_directories(pinning PRIVATE ..)
target_link_libraries(pinning PRIVATE program_harness ${CMAKE_DL_LIBS})
add_test_on(nvidia pinning pinning all)
add_test_on(nvidia pinning-small env STRICT_PINS_SMALL=1 $<TARGET_FILE:pinning> all)
