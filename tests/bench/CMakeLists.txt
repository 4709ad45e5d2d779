add_script(pocl peers test_peers.py ${SYSTEM_PYTHON})
add_script(pocl benchmarks test_benchmarks.py ${SYSTEM_PYTHON})
add_label(tools peers-pocl benchmarks-pocl)
takes_about(30 peers-pocl benchmarks-pocl)
