add_suite(file pocl)
