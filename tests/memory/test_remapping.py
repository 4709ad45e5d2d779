"""No stale pin moves old bytes. Usage: test_remapping.py BUILD-DIR [CLASS]"""

import os
import re
import unittest
from pathlib import Path

from launching import BUILD, COMMAND, IS_STRICT, LaunchTest

CASES = BUILD / "tests" / "programs" / "remapping"
WALK = BUILD / "tests" / "programs" / "random_remapping"
WITHOUT_USERFAULTFD = BUILD / "tests" / "programs" / "without_userfaultfd"
PINS = BUILD / "tests" / "memory"
LIBRARY = PINS / "library_remapping"
SEEDS = 1, int(os.environ.get("REMAPPING_SEEDS", 3))

# Their pages stay the same. They catch a cache that splits mappings, pins what it should not or shares with a child.
PAGES_STAY = """
    grown_after_* read_only_and_back written_after_uploads_of_read_only_zeros program_lends_it_later
    freed_lazily downloaded_into_after_a_lazy_free paged_out guard_between_two_ranges grown_twice_*
    parent_writes_after_fork child_*_after_fork first_used_while_shared_with_a_child""".split()

# Which pages these get is up to malloc or to a race.
PAGES_MAY_STAY = ["heap_trimmed", "threads_get_each_others_addresses", "driver_allocates_where_memory_was"]


class RemappingTest(LaunchTest):
    def execute(self, *words, **options):
        """The result has the strict driver's counts as `counts`. What could not be tested makes the test a skip."""
        report = self.folder / "counts"
        report.write_text("")
        result = super().execute(*words, STRICT_REPORT=report, **options)
        result.counts = {key: int(value) for key, value in map(str.split, report.read_text().splitlines())}
        skipped = re.findall(r"skipped: (.*)", result.stdout)
        if result.counts.get("unheld_pins"):
            skipped.append("holding pages needs io_uring, and room under RLIMIT_MEMLOCK")
        if skipped:
            self.skipTest("; ".join(skipped))
        return result

    def expect_pins(self, result, least_mib):
        """Without them the cases prove nothing."""
        if os.environ.get("STRICT_MODEL") == "nvidia":
            self.assertGreater(result.counts["pin_moved_bytes"], least_mib << 20)

    def names(self):
        names = self.execute(CASES).stdout.split()
        self.assertTrue(names)
        return names


class Together(RemappingTest):
    """All cases in one process, where each meets what the earlier ones left."""

    def test_bare(self):
        self.execute(CASES, "all")

    def test_run(self):
        self.expect_pins(self.accelerate(CASES, "all", force=False), 500)

    def test_run_forced(self):
        self.assertGreater(self.accelerate(CASES, "all").stats["accelerated_calls"], 500)

    def test_doctor(self):
        findings = self.examine(CASES, "all").report["findings"]
        self.assertEqual([finding for finding in findings if finding["severity"] == "error"], [])


class Library(RemappingTest):
    def test_write_and_read(self):
        self.expect_pins(self.execute(LIBRARY, "transfers", "all"), 500)

    def test_call(self):
        self.expect_pins(self.execute(LIBRARY, "call", "all"), 500)

    def test_plain_opencl_after_the_library(self):
        self.expect_pins(self.execute(LIBRARY, "mixed", "all"), 500)

    def test_under_run(self):
        """The library and the layer each have a cache, and the same ranges."""
        self.accelerate(LIBRARY, "mixed", "all")


class Alone(RemappingTest):
    """A process for each case, so that none can switch a cache off for the next."""

    def test_run_forced(self):
        for name in self.names():
            with self.subTest(name):
                self.accelerate(CASES, name, CASE_SECONDS=60)

    def test_library(self):
        for name in self.names():
            with self.subTest(name):
                self.execute(LIBRARY, "mixed", name, CASE_SECONDS=60)


class Container(RemappingTest):
    """userfaultfd is forbidden from the start."""

    def names(self):
        return [name for name in super().names() if not name.startswith("own_userfaultfd")]

    def test_run_forced(self):
        self.execute(WITHOUT_USERFAULTFD, COMMAND, "run", "--force", "--", CASES, *self.names())

    def test_a_filter_that_kills_for_the_call_does_not_kill_the_program(self):
        self.execute(WITHOUT_USERFAULTFD, LIBRARY, "mixed", "mapped_over", USERFAULTFD_KILLS=1)

    def test_library(self):
        self.execute(WITHOUT_USERFAULTFD, LIBRARY, "mixed", *self.names())


class Walks(RemappingTest):
    def expect_the_same_under_run(self, program):
        bare = self.execute(program, *SEEDS)
        self.assertEqual(len(bare.stdout.splitlines()), SEEDS[1])
        if IS_STRICT:
            self.assertEqual(bare.counts["pinned_bytes"], 0)
        for force in False, True:
            result = self.accelerate(program, *SEEDS, force=force)
            self.assertEqual(result.stdout, bare.stdout)
            self.expect_pins(result, 10)

    def test_plain_opencl(self):
        self.expect_the_same_under_run(WALK)

    def test_library_and_plain_opencl(self):
        self.expect_the_same_under_run(PINS / "library_walk")


class CarelessCache(RemappingTest):
    """The programs do notice stale pins."""

    def setUp(self):
        super().setUp()
        self.execute(PINS / "pinning", "the_pages_outlive_their_last_mapping", status=None)

    def expect_wrong_bytes(self, *words):
        result = self.execute(*words, status=None)
        self.assertRegex(result.stderr, r"expected .*(holds|memcmp)\(")

    def test_cases(self):
        for name in self.names():
            if not any(Path(name).match(pattern) for pattern in PAGES_STAY + PAGES_MAY_STAY):
                with self.subTest(name):
                    self.expect_wrong_bytes(PINS / "careless_remapping", name)

    def test_library(self):
        for way in "transfers", "mixed":
            self.expect_wrong_bytes(PINS / "careless_library_remapping", way, "mapped_over")

    def test_walk(self):
        for seed in 1, 2, 3:
            self.expect_wrong_bytes(PINS / "careless_random_remapping", seed, seed)


if __name__ == "__main__":
    unittest.main()
