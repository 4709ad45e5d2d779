add_suite(units pocl)
