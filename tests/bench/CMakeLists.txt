add_script(pocl peers test_peers.py ${SYSTEM_PYTHON})
add_script(pocl benchmarks test_benchmarks.py ${SYSTEM_PYTHON})
