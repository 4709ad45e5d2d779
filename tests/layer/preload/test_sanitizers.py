"""Programs that are built with a sanitizer. Usage: test_sanitizers.py BUILD-DIR COMPILER"""

import sys
import unittest
from pathlib import Path

from launching import BUILD, COMMAND, LaunchTest

COMPILER = sys.argv.pop(1)
HERE = BUILD / "tests" / "layer" / "preload"
SANITIZERS = ["address", "thread", "leak", "undefined"] + ["memory"] * (COMPILER == "clang")


class Sanitized(LaunchTest):
    def build(self, sanitizer, library="minimal"):
        program = self.folder / f"{sanitizer}-{library}"
        self.execute(COMPILER, f"-fsanitize={sanitizer}", "-O1", "-pthread", Path(__file__).with_name("sanitized.c"),
                     "-DCL_USE_DEPRECATED_OPENCL_1_2_APIS", "-o", program,
                     f"-L{HERE}", f"-Wl,-rpath,{HERE}", f"-l{library}")
        return program

    def expect_clean(self, *words):
        self.execute(*words)
        self.assertGreaterEqual(self.accelerate(*words, CLFERRY_THREADS=4).stats["accelerated_calls"], 8)
        self.assertGreater(self.examine("--", *words).report["calls"], 24)

    def test_correct_program_draws_no_report(self):
        for sanitizer in SANITIZERS:
            with self.subTest(sanitizer):
                self.expect_clean(self.build(sanitizer))

    def test_threads_on_a_loader_with_layers(self):
        self.expect_clean(self.build("thread", "OpenCL"))

    def test_wrapper_that_sets_the_sanitizers_options(self):
        self.expect_clean("env", "ASAN_OPTIONS=detect_leaks=1", self.build("address"))

    def test_mistake_is_reported_as_it_is_bare(self):
        program = self.build("address")
        for command in [], [COMMAND, "run", "--"], [COMMAND, "doctor", "--"]:
            self.assertIn("attempting double-free", self.execute(*command, program, "mistake", status=1).stderr)


if __name__ == "__main__":
    unittest.main()
