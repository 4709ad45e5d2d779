"""clferry on the driver that the environment names. Usage: test_driver.py BUILD-DIR CLASS

Flaws runs first and LeftOut last. What the others leave out, and why, is kept beside the driver's .icd file."""

import json
import os
import re
import unittest
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from pathlib import Path

from launching import BUILD, COMMAND, LaunchTest, only_if
from left_out import BY_FLAW, KNOWN_FAILURES, KNOWN_FLAWS, SLOW

NOTES = Path(os.environ["OCL_ICD_VENDORS"])
IS_OCLGRIND = NOTES.name == "oclgrind"
SOURCES = Path(__file__).parents[1]
TESTS = BUILD / "tests"
SEMANTICS = TESTS / "programs" / "semantics"
SUITES = ("device/test_device", "transfer/test_transfer", "buffer/test_buffer", "memory/test_adoption",
          "buffer/test_sequences", "flow/test_flow_random", "flow/test_flow", "flow/test_flow_traffic",
          "flow/test_flow_order", "flow/test_simulation", "buffer/test_image_buffers", "flow/test_image_flows",
          "flow/test_short_items")
EXAMPLES = "one_line", "round_trip", "legacy_call", "adopt", "heat", "image_pipeline", "mali", "camera", "stencil"
SKIPPED = 77


def reports(result):
    """Oclgrind's messages: a heading with indented lines. That of an event which a test made fail is no misuse."""
    found = re.findall(r"^.+\n(?:\t.*\n){1,2}|^OCLGRIND.*", result.stderr, re.MULTILINE)
    return {text for text in found if "CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST" not in text}


def tests_of(suite):
    return re.findall(r"^TEST\((\w+)\)", (SOURCES / f"{suite}.c").read_text(), re.M)


class DriverTest(LaunchTest):
    def setUp(self):
        super().setUp()
        self.flaws = (NOTES / "flaws").read_text().split()

    def leave_out(self, name, reason):
        with open(NOTES / "left-out", "a") as notes:
            print(name, reason, file=notes)

    def can_run(self, name):
        reasons = {BY_FLAW[flaw]: f"the driver fails {flaw}" for flaw in self.flaws if flaw in BY_FLAW}
        if not os.environ.get("SLOW_TESTS"):
            reasons[SLOW.get(NOTES.name, "")] = "it is slow, and SLOW_TESTS is not set"
        for patterns, reason in reasons.items():
            if any(fnmatchcase(name, pattern) for pattern in patterns.split()):
                self.leave_out(name, reason)
                return False
        return True

    def silent(self, result, allowed=frozenset()):
        self.assertEqual(reports(result) - allowed, set(), result.args)
        return result


class Flaws(LaunchTest):
    def test_find_them(self):
        program = TESTS / "drivers" / "flaws"
        cases = self.execute(program).stdout.split()
        self.assertLessEqual(set(BY_FLAW), set(cases))
        with ThreadPoolExecutor(4) as pool:
            results = pool.map(lambda case: self.execute(program, case, status=None), cases)
        flaws = [case for case, ran in zip(cases, results) if ran.returncode not in (0, SKIPPED) or reports(ran)]
        self.assertNotEqual(flaws, cases, "the driver runs nothing")
        print("The driver fails:", *flaws, sep="\n  ")
        (NOTES / "flaws").write_text("".join(f"{flaw}\n" for flaw in flaws))
        (NOTES / "left-out").write_text("")

    @only_if(IS_OCLGRIND)
    def test_a_mistake_breaks_the_silence(self):
        program = TESTS / "drivers" / "mistakes"
        cases = self.execute(program).stdout.split()
        self.assertTrue(cases)
        for case in cases:
            self.assertTrue(reports(self.execute(program, case)), case)


class Suites(DriverTest):
    def test_library(self):
        for suite in SUITES:
            with self.subTest(suite):
                skipped = " ".join(name for name in tests_of(suite) if not self.can_run(name))
                self.silent(self.execute(TESTS / suite, SKIPPED_TESTS=f" {skipped} "))

    def test_probe(self):
        words = COMMAND, "probe", "--max-size", "1M", "--json"
        result = self.silent(self.execute(*words, XDG_CACHE_HOME=self.folder))
        (device,) = json.loads(result.stdout)["devices"]
        paths = {path["name"]: path for path in device["paths"]}
        self.assertNotIn("wrong data", result.stdout)
        self.assertTrue(paths["rw-pageable"]["samples"])


class Examples(DriverTest):
    def test_examples(self):
        for name in filter(self.can_run, EXAMPLES):
            with self.subTest(name):
                self.silent(self.execute(BUILD / "examples" / name))

    def test_video(self):
        if self.can_run("video"):
            self.silent(self.execute(SOURCES / "examples" / "test_video.sh", BUILD / "examples" / "video"))


class Programs(DriverTest):
    """What a plain program does on the bare driver, it has to do under `run` and `doctor`."""

    def run_bare(self, cases):
        """Returns the cases that pass, and the driver's messages, which the refusals that they test call forth."""
        passed, spoken = [], set()
        while cases:
            result = self.execute(SEMANTICS, *cases, status=None, CASE_KIB=1024, CASE_SECONDS=30)
            spoken |= reports(result)
            begun = re.findall(r"^begins: (\w+)$", result.stdout, re.MULTILINE)
            if result.returncode in (0, SKIPPED):
                return passed + cases, spoken
            failed = cases.index(begun[-1])
            self.leave_out(cases[failed], f"it fails on the bare driver, with status {result.returncode}")
            passed += cases[:failed]
            cases = cases[failed + 1:]
        return passed, spoken

    def test_semantics(self):
        # A native kernel makes the layer cautious for good, so that case comes last.
        names = sorted(self.execute(SEMANTICS).stdout.split(), key=lambda name: "behind_running_work" in name)
        cases, spoken = self.run_bare(list(filter(self.can_run, names)))
        self.assertGreater(len(cases), len(names) // 2)
        with self.subTest("run"):
            result = self.silent(self.accelerate(SEMANTICS, *cases, CASE_KIB=1024, CASE_SECONDS=30), spoken)
            self.assertGreater(result.stats["accelerated_calls"], 200)
        with self.subTest("doctor"):
            # Hashing makes a call outlast its event, which these cases would object to.
            cases = [name for name in cases if "describe" not in name]
            result = self.silent(self.examine(SEMANTICS, *cases, CASE_KIB=1024, CASE_SECONDS=30), spoken)
            self.assertGreater(result.report["calls"], 1000)

    def test_random_programs(self):
        if not self.can_run("random_program"):
            return  # LeftOut reports it
        words = TESTS / "programs" / "random_program", 1, 6
        bare = self.execute(*words).stdout
        self.assertEqual(self.silent(self.accelerate(*words)).stdout, bare)
        result = self.silent(self.examine(*words))
        self.assertEqual(result.stdout, bare)
        self.assertEqual([found for found in result.report["findings"] if found["severity"] == "error"], [])

    def test_legacy_round_trips(self):
        legacy = TESTS / "programs" / "legacy"
        cases = ["create_each"] if IS_OCLGRIND else ["blocking", "rectangle", "image", "create_each"]
        result = self.silent(self.accelerate(legacy, *cases, CASE_KIB=64))
        self.assertGreater(result.stats["accelerated_calls"], 0)
        findings = self.silent(self.examine(legacy, *cases, CASE_KIB=64)).report["findings"]
        self.assertEqual([found for found in findings if found["severity"] == "error"], [])


class LeftOut(LaunchTest):
    def test_the_tables_explain_all_of_it(self):
        names = [*self.execute(SEMANTICS).stdout.split(), *EXAMPLES, "video", "random_program"]
        names += [name for suite in SUITES for name in tests_of(suite)]
        patterns = " ".join([*BY_FLAW.values(), *SLOW.values(), *KNOWN_FAILURES.values()]).split()
        stale = [pattern for pattern in patterns if not any(fnmatchcase(name, pattern) for name in names)]
        self.assertEqual(stale, [], "left_out.py names tests that do not exist")

        flaws = set((NOTES / "flaws").read_text().split())
        self.assertEqual(flaws - set(KNOWN_FLAWS.get(NOTES.name, "").split()), set(), "not in KNOWN_FLAWS")
        lines = set((NOTES / "left-out").read_text().splitlines())
        failures = {line.split()[0] for line in lines if "fails on the bare driver" in line}
        self.assertEqual(failures - set(KNOWN_FAILURES.get(NOTES.name, "").split()), set(), "not in KNOWN_FAILURES")
        if lines:
            print(f"Left out: {len(lines)} tests, which {NOTES / 'left-out'} lists")


if __name__ == "__main__":
    unittest.main(verbosity=2)
