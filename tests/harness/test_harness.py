"""The checks that other tests rely on are able to fail. Usage: test_harness.py BUILD-DIR"""

import re
import sys
import unittest
from pathlib import Path

from launching import BUILD, LaunchTest

TESTS = Path(__file__).resolve().parents[1]
MAPPED = "a buffer is released while it is mapped"


class MissingTools(LaunchTest):
    def outcomes(self, everything):
        """What CTest makes of the real programs on a machine that has none, and of other tests that do not run."""
        (self.folder / "CMakeLists.txt").write_text(f"""
            cmake_minimum_required(VERSION 3.21)
            project(outcomes NONE)
            enable_testing()
            include("{TESTS}/support/outcomes.cmake")
            set(real env PATH= "{sys.executable}" "{TESTS}/real/test_real_programs.py" "{BUILD}" /bin/false)
            add_test(NAME missing COMMAND ${{real}})
            add_test(NAME empty COMMAND ${{real}} -k no_such_test)
            add_test(NAME unable COMMAND sh -c "exit 77")
            add_test(NAME fine COMMAND true)
            foreach(test missing empty unable fine)
                report_skips(${{test}})
            endforeach()""")
        built = self.folder / "built"
        self.execute("cmake", "-S", self.folder, "-B", built, f"-DCLFERRY_TEST_EVERYTHING={everything}")
        table = self.execute("ctest", "--test-dir", built, status=8).stdout
        return dict(re.findall(r"Test +#\d: (\w+) [. *]+(\w+)", table))

    def test_show_as_not_run(self):
        self.assertEqual(self.outcomes("OFF"), dict(missing="Skipped", empty="Failed", unable="Skipped", fine="Passed"))

    def test_fail_where_everything_has_to_run(self):
        self.assertEqual(self.outcomes("ON"), dict(missing="Failed", empty="Failed", unable="Failed", fine="Passed"))


class SkippedCases(LaunchTest):
    def report(self, status, **tests):
        """Runs tests that do as their shell commands say under CTest, and then scripts/report-skips."""
        (self.folder / "CTestTestfile.cmake").write_text("".join(
            f'add_test({name.replace("_", "-")} sh -c "{command}")\n'
            f'set_tests_properties({name.replace("_", "-")} PROPERTIES SKIP_RETURN_CODE 77)\n'
            for name, command in tests.items()))
        self.execute("ctest", "--test-dir", self.folder, "--output-junit", self.folder / "results.xml")
        words = sys.executable, TESTS.parent / "scripts/report-skips", self.folder / "results.xml"
        self.execute(*words)
        return self.execute(*words, "--require-all", status=status).stdout

    def test_a_case_has_to_run_on_some_driver(self):
        passes, skips = "echo '[       OK ] maps'", "echo '[  SKIPPED ] maps'"
        self.assertIn("Skipped on bare", self.report(0, buffer_pocl=passes, buffer_bare=skips))
        self.assertIn("every driver: buffer: maps", self.report(1, flow_pocl=passes, buffer_bare=skips))

    def test_so_has_a_whole_test(self):
        self.assertIn("limits-pocl", self.report(1, limits_pocl="exit 77"))
        self.report(0, left_out="echo 'Left out: 1 tests'; exit 77")

    def test_output_that_was_cut_is_refused(self):
        self.assertRaisesRegex(AssertionError, "cut the output", self.report, 0,
                               buffer_pocl="yes '[       OK ] maps' | head -1000")


class Violations(LaunchTest):
    def violate(self, *committed, expected):
        self.execute("sh", "-c", 'for each; do echo "strict driver: $each" >&2; done', "-", *committed,
                     violations=expected)

    def test_only_the_expected_ones_pass(self):
        self.violate(MAPPED, expected=[MAPPED])
        for committed in [], ["a memory object is used after its release"], [MAPPED, MAPPED]:
            self.assertRaises(AssertionError, self.violate, *committed, expected=[MAPPED])
        self.assertRaises(AssertionError, self.violate, MAPPED, expected=[])


class LeftOut(LaunchTest):
    def check(self, flaws, left_out, status):
        notes = self.folder / "oclgrind"
        notes.mkdir(exist_ok=True)
        (notes / "flaws").write_text(flaws)
        (notes / "left-out").write_text(left_out)
        return self.execute(sys.executable, TESTS / "drivers/test_driver.py", BUILD, "LeftOut", status=status,
                            OCL_ICD_VENDORS=notes)

    def test_what_the_tables_explain_shows_as_not_run(self):
        self.assertNotIn("Left out", self.check("", "", 0).stdout)
        result = self.check("threads_may_call_at_once\n", "heat the driver fails threads_may_call_at_once\n", 0)
        self.assertIn("Left out: 1", result.stdout)

    def test_anything_else_fails(self):
        for flaws, left_out, culprit in [
            ("event_answers_in_its_callback\n", "", "event_answers_in_its_callback"),
            ("", "released_memory_comes_back it fails on the bare driver, with status 1\n", "released_memory"),
        ]:
            result = self.check(flaws, left_out, 1)
            self.assertIn(culprit, result.stderr)
            self.assertNotIn("Left out", result.stdout)


if __name__ == "__main__":
    unittest.main()
