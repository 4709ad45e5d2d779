add_suite(trace pocl)
target_link_libraries(test_trace PRIVATE clferry_doctor)
target_compile_definitions(test_trace PRIVATE TRACES="${CMAKE_CURRENT_SOURCE_DIR}/saved")
