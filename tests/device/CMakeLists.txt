add_suite(device pocl discrete bare)
add_subdirectory(profile)
