add_suite(codec pocl)
target_link_libraries(test_codec PRIVATE clferry_doctor)
