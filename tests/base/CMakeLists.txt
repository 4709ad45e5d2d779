add_suite(text pocl)
add_suite(params pocl)
