add_script(pocl harness test_harness.py)

find_program(CLANG clang ${tool_search})
add_script(pocl layout test_layout.py)
disable_without(CLANG layout-pocl)
