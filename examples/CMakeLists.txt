foreach(example one_line round_trip)
    add_executable(${example} ${example}.c)
    target_link_libraries(${example} PRIVATE clferry::clferry)
endforeach()
