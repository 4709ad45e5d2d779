"""What `clferry doctor` concludes from the findings and the times. Usage: test_verdict.py BUILD-DIR CLASS"""

import unittest

from launching import BUILD, LaunchTest

HABITS = BUILD / "tests/programs/habits/habits"


class Verdict(LaunchTest):
    def test_steady_state_leaves_out_the_first_round_and_compiling(self):
        for manner in "blocking", "events", "out-of-order":
            with self.subTest(manner):
                report = self.examine(HABITS, "transfers_from_malloc", CASE_MANNER=manner).report
                steady = report["steady_time"]
                self.assertEqual((steady["rounds"], steady["compiling_seconds"]), (7, 0))
                self.assertGreater(report["time"]["compiling_seconds"], 0)
                total = sum(seconds for part, seconds in steady.items() if part != "rounds")
                share = (steady["moving_seconds"] + steady["allocation_seconds"]) / total
                self.assertIn(f"take {100 * share:.0f}% of the steady state", report["verdict"])

    def test_loop_that_never_waits_has_a_steady_state(self):
        report = self.examine(HABITS, "collects_events_until_exit").report
        self.assertEqual((report["steady_time"]["rounds"], report["steady_time"]["moving_seconds"]), (599, 0))
        self.assertIn("Transfers are not the problem", report["verdict"])

    def test_one_launch_clears_nothing(self):
        report = self.examine(HABITS, "maps_result").report
        self.assertIsNone(report["steady_time"])
        self.assertIn("includes start-up and first launches", report["verdict"])
        self.assertNotIn("not the problem", report["verdict"])

    def test_savings_fit_into_the_calls_and_the_run(self):
        report = self.examine(HABITS, "uploads_unchanged_array_on_threads").report
        time = report["time"]
        in_calls = sum(time[f"{part}_seconds"] for part in ("kernel", "moving", "waiting", "allocation", "compiling"))
        self.assertGreater(len(report["findings"]), 1)
        for saved in sum(finding["seconds"] for finding in report["findings"]), report["run_gain_seconds"]:
            self.assertLessEqual(saved, min(in_calls, time["wall_seconds"] - time["hashing_seconds"]) + 1e-9)

    def test_trivial_finding_comes_last_and_gets_no_advice_on_the_terminal(self):
        result = self.examine(HABITS, "wraps_odd_size", "never_releases_events")
        self.assertEqual([(finding["id"], finding["trivial"]) for finding in result.report["findings"]],
                         [("leak", False), ("misaligned-host-pointer", True)])
        self.assertIn("Too small to matter in this run: misaligned-host-pointer at", result.stderr)
        self.assertNotIn("aligned_alloc", result.stderr)


class CopyingMaps(LaunchTest):
    """For a device that shares memory, but not that of plain buffers."""

    def test_plain_buffers_that_are_mapped_again_and_again(self):
        for form in "buffer", "sub-buffer":
            with self.subTest(form):
                (finding,) = self.examine(HABITS, "maps_plain_arrays", CASE_FORM=form).report["findings"]
                self.assertEqual((finding["id"], finding["count"]), ("hidden-copy", 16))
                self.assertIn("add CL_MEM_ALLOC_HOST_PTR", finding["sites"][0]["detail"])

    def test_look_alikes(self):
        report = self.examine(HABITS, "maps_with_invalidate", "fills_resident_array_through_map").report
        self.assertEqual(report["findings"], [])


if __name__ == "__main__":
    unittest.main()
