add_suite(adoption pocl discrete bare)
