# Either layer, started in the middle of a program's run.
add_library(late MODULE late.c)
target_link_libraries(late PRIVATE clferry_internals ${CMAKE_DL_LIBS} $<TARGET_FILE:clferry-attach>)
target_link_options(late PRIVATE LINKER:-rpath,${PROJECT_BINARY_DIR})
add_dependencies(late clferry-attach)

foreach(driver pocl discrete nvidia)
    add_script(${driver} late test_late.py)
endforeach()
set_property(TEST late-nvidia APPEND PROPERTY ENVIRONMENT RANDOM_WITHOUT=relay_through_host)
add_label(slow late-pocl late-discrete)
