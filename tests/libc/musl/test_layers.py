"""The layers in programs that use musl. Usage: test_layers.py HOST-BUILD-DIR MUSL-BUILD-DIR"""

import sys
import unittest
from pathlib import Path

from launching import LaunchTest

PROGRAMS = Path(sys.argv.pop(1))
LIBRARIES = PROGRAMS / "clferry"
PRELOAD = f"LD_PRELOAD={LIBRARIES}/libclferry-preload.so"


def under(layer, program, *words):
    """The command attaches the host's libraries, and this swaps them for those built with musl."""
    return "env", PRELOAD, f"CLFERRY_LAYERS={LIBRARIES}/libclferry-{layer}.so", PROGRAMS / program, *words


class Layers(LaunchTest):
    def accelerated_calls(self, *words):
        return self.accelerate(*under("run", *words)).stats["accelerated_calls"]

    def errors(self, *words):
        report = self.examine("--", *under("record", *words)).report
        self.assertTrue(report["complete"])
        self.assertGreater(report["calls"], 5)
        return [(found["id"], found["sites"][0]["function"]) for found in report["findings"]
                if found["severity"] == "error"]

    def test_programs_use_musl(self):
        self.assertIn(b"/ld-musl-", (PROGRAMS / "plain").read_bytes())

    def test_every_library_can_be_opened(self):
        names = "libclferry.so", "libclferry-run.so", "libclferry-record.so", "libclferry-attach.so"
        self.execute(PROGRAMS / "opener", *(LIBRARIES / name for name in names))

    def test_linked_library(self):
        for program in "linked", "fixed":
            with self.subTest(program):
                self.assertEqual(self.accelerated_calls(program), 2)

    def test_library_that_is_opened_later(self):
        self.assertEqual(self.accelerated_calls("loading", PROGRAMS / "libOpenCL.so.1"), 4)

    def test_calls_from_a_constructor_at_the_start(self):
        words = list(under("run", "opener"))
        words[1] += f":{PROGRAMS}/libearly.so"
        self.assertEqual(self.accelerate(*words).stats["accelerated_calls"], 2)

    def test_library_that_a_plugin_has_used_already_is_left_alone(self):
        stats = self.accelerate(*under("run", "loading", PROGRAMS / "libearly.so")).stats
        self.assertEqual(stats["processes"], 0)

    def test_preloading_by_hand_finds_the_layer(self):
        result = self.execute("env", PRELOAD, PROGRAMS / "linked", CLFERRY_SUMMARY=1, CLFERRY_FORCE=1)
        self.assertIn("accelerated 2 calls", result.stderr)

    def test_small_stacks(self):
        for case in "default_stack", "tiny_stack":
            with self.subTest(case):
                self.assertEqual(self.accelerated_calls("guest", case), 8)
                self.assertEqual(self.errors("guest", case), [])

    def test_calls_from_a_destructor(self):
        self.assertEqual(self.accelerated_calls("guest", "calls_from_a_destructor"), 8)

    def test_doctor_places_a_mistake(self):
        self.assertEqual(self.errors("plain"), [("access-flags-contradicted", "read_sealed_buffer")])

    def test_doctor_sees_free(self):
        self.assertEqual(self.errors("guest", "frees_early"), [("freed-in-flight", "frees_early")])


if __name__ == "__main__":
    unittest.main()
