"""Programs act the same under `clferry run`, and reach its fast paths. Usage: test_run.py BUILD-DIR [CLASS]"""

import unittest

from launching import BUILD, IS_STRICT, LaunchTest, only_if

PROGRAMS = BUILD / "tests" / "programs"

# The case buffer_released_while_mapped does that on purpose.
VIOLATIONS = ["a buffer is released while it is mapped"] * IS_STRICT


def semantics(test):
    """The program with all its cases. A native kernel makes the layer cautious for good, so that case comes last."""
    cases = test.execute(PROGRAMS / "semantics").stdout.split()
    return PROGRAMS / "semantics", *sorted(cases, key=lambda name: "behind_running_work" in name)


class Forced(LaunchTest):
    def test_semantics(self):
        result = self.accelerate(*semantics(self), CASE_KIB=1024, violations=VIOLATIONS)
        self.assertNotRegex(result.stdout, "skipped: no (images|native kernels|out-of-order queues)")
        self.assertGreater(result.stats["accelerated_calls"], 500)
        self.assertGreater(result.stats["recycled_buffers"], 10)
        self.assertLess(result.stats["passed_reasons"]["host_work"], 5)

    def test_random_programs(self):
        words = PROGRAMS / "random_program", 1, 12
        bare = self.execute(*words).stdout
        result = self.accelerate(*words)
        self.assertEqual(result.stdout.splitlines(), bare.splitlines())
        self.assertGreater(result.stats["accelerated_calls"], 50)


class Unforced(LaunchTest):
    def test_semantics(self):
        self.accelerate(*semantics(self), force=False, CLFERRY_THREADS=2, violations=VIOLATIONS)

    def test_callbacks_on_the_drivers_only_thread(self):
        names = self.execute(PROGRAMS / "semantics").stdout.split()
        cases = [name for name in names if "callback" in name or "running" in name]
        cases.sort(key=lambda name: "running" in name)
        self.assertTrue(cases)
        self.accelerate(PROGRAMS / "semantics", *cases, POCL_MAX_PTHREAD_COUNT=1)


class Choices(LaunchTest):
    """Without --force. Each case of `legacy` checks its own results."""

    def legacy(self, case, kib=8192, **variables):
        variables.update(CASE_KIB=kib, CLFERRY_THREADS=2)
        return self.accelerate(PROGRAMS / "legacy", case, force=False, **variables).stats

    def expect_passed(self, stats, reason):
        self.assertEqual(stats["accelerated_calls"], 0)
        self.assertGreater(stats["passed_reasons"][reason], 0)
        self.assertEqual(sum(stats["passed_reasons"].values()), stats["passed_calls"])

    def test_small_transfers_pass(self):
        self.expect_passed(self.legacy("blocking", 64), "small")

    def test_pinned_memory_passes(self):
        self.expect_passed(self.legacy("pinned"), "pinned")

    def test_one_upload_does_not_pay_for_set_up(self):
        self.expect_passed(self.legacy("single_upload"), "warming_up")

    def test_transfers_below_the_profiles_threshold_pass(self):
        self.expect_passed(self.legacy("blocking", 512), "no_gain")

    def test_large_transfers_are_staged_where_memory_is_not_shared(self):
        for case in "blocking", "rectangle", "image", "untouched", "create_each":
            with self.subTest(case):
                stats = self.legacy(case)
                self.assertEqual(stats["accelerated_bytes"] > 0, IS_STRICT, stats)
                self.assertEqual(stats["pinned_bytes"] > 0, IS_STRICT, stats)
                self.assertEqual(stats["recycled_buffers"] > 0, IS_STRICT and case == "create_each", stats)

    @only_if(IS_STRICT)
    def test_pool_can_be_switched_off(self):
        self.assertEqual(self.legacy("create_each", CLFERRY_POOL=0)["recycled_buffers"], 0)

    @only_if(IS_STRICT)
    def test_passes_without_pinned_memory(self):
        self.expect_passed(self.legacy("blocking", STRICT_REFUSES_PINNING=1), "no_resources")

    @only_if(IS_STRICT)
    def test_a_failed_chunk_makes_the_driver_move_everything(self):
        # The program makes 26 writes and reads itself, so the thirtieth of either is a chunk.
        for call in "clEnqueueWriteBuffer", "clEnqueueReadBuffer":
            stats = self.legacy("blocking", STRICT_FAIL=f"{call}:30:1:-5")
            self.assertEqual(stats["passed_reasons"]["driver_error"], 1)

    @only_if(IS_STRICT)
    def test_nothing_of_the_layers_outlives_the_context(self):
        report = self.folder / "report"
        self.legacy("create_each", STRICT_REPORT=report)
        self.assertIn("live_objects 0\n", report.read_text())


if __name__ == "__main__":
    unittest.main()
