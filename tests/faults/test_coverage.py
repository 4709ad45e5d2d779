"""The tests of faults keep up with the product. Usage: test_coverage.py MAP JOBS SWEEP HARDSHIPS PRODUCT..."""

import re
import subprocess
import sys
import unittest
from pathlib import Path

MAP, JOBS, SWEEP, HARDSHIPS, *PRODUCT = sys.argv[1:]
del sys.argv[1:]

PUBLIC = set(re.findall(r"ferry_\w+", Path(MAP).read_text()))
CANNOT_FAIL = {"ferry_version", "ferry_status_name"}

# What the C library allocates or starts for its caller.
ACQUIRING = re.compile(
    r"\w*alloc\w*|\w*memalign|strn?dup|v?asprintf|getline|getdelim|open_memstream|f(d|mem)?open(64)?|opendir|realpath"
    r"|tsearch|mmap(64)?|mremap|pthread_create|thrd_create"
)
NOT_MEMORY = {"fallocate", "fallocate64"}


def symbols(option, *files):
    lines = subprocess.run(["nm", option, *files], capture_output=True, text=True, check=True).stdout.splitlines()
    return {line.split()[-1] for line in lines if " " in line}


class Coverage(unittest.TestCase):
    def test_every_public_function_is_in_a_job(self):
        self.assertGreater(len(PUBLIC), 30)
        self.assertEqual(PUBLIC - CANNOT_FAIL - symbols("--undefined-only", JOBS), set())

    def test_every_public_function_is_called_after_a_fork(self):
        (fork,) = (path for path in HARDSHIPS.split(":") if path.endswith("fork.c.o"))
        self.assertEqual(PUBLIC - symbols("--undefined-only", fork), set())

    def test_every_allocation_can_be_made_to_fail(self):
        used = symbols("--undefined-only", *":".join(PRODUCT).split(":"))
        acquiring = {name for name in used if ACQUIRING.fullmatch(name) and not name.startswith(("fy_", "ferry_"))}
        wrapped = {name[len("__wrap_"):] for name in symbols("--defined-only", SWEEP) if name.startswith("__wrap_")}
        self.assertIn("malloc", acquiring)
        self.assertEqual(acquiring - NOT_MEMORY - wrapped, set())


if __name__ == "__main__":
    unittest.main()
