add_suite(file pocl)
add_suite(cpus pocl)
add_suite(hooks pocl)
set_target_properties(test_hooks PROPERTIES ENABLE_EXPORTS ON)
