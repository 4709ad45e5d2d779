add_script(pocl harness test_harness.py)
