add_suite(measure pocl)
