"""Programs act the same when layers join them in the middle of the run. Usage: test_late.py BUILD-DIR"""

import os
import re
import unittest

from launching import BUILD, IS_STRICT, LaunchTest, attached_late

PROGRAMS = BUILD / "tests" / "programs"
RANDOM = PROGRAMS / "random_program", 1, 6
LEFT_OUT = os.environ.get("RANDOM_WITHOUT", "") + " make_invalid_call relay_through_host"


def accelerated_calls(result):
    return sum(map(int, re.findall(r"late: accelerated (\d+)", result.stderr)))


class Late(LaunchTest):
    def test_random_programs_while_the_accelerator_goes_off_and_on(self):
        bare = self.execute(*RANDOM).stdout
        for at, every in (3, 0), (7, 5):
            result = self.execute(*attached_late(at, run=True, every=every), *RANDOM, CLFERRY_FORCE=1)
            self.assertEqual(result.stdout.splitlines(), bare.splitlines())
            self.assertGreater(accelerated_calls(result), 5)

    def test_semantics(self):
        cases = sorted(self.execute(PROGRAMS / "semantics").stdout.split(), key=lambda name: "behind_running" in name)
        result = self.execute(*attached_late(1, run=True), PROGRAMS / "semantics", *cases, CLFERRY_FORCE=1,
                              CASE_KIB=1024, violations=["a buffer is released while it is mapped"] * IS_STRICT)
        self.assertGreater(accelerated_calls(result), 300)

    def test_both_layers_at_once_record_only_the_programs_calls(self):
        calls = []
        for run in False, True:
            result = self.examine("--no-preload", "--", *attached_late(4, run=run, record=True), *RANDOM,
                                  CLFERRY_FORCE=1, RANDOM_WITHOUT=LEFT_OUT)
            self.assertEqual([found for found in result.report["findings"] if found["severity"] == "error"], [])
            self.assertEqual(accelerated_calls(result) > 0, run)
            calls.append(result.report["calls"])
        self.assertAlmostEqual(calls[1] / calls[0], 1, delta=0.1)


unittest.main()
