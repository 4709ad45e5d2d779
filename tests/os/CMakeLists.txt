add_suite(file pocl)
add_suite(cpus pocl)
