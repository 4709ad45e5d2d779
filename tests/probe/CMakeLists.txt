add_suite(judgement pocl)
