"""The command as a user meets it. Usage: test_command.py PATH-OF-CLFERRY"""

import json
import os
import pty
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

COMMAND = sys.argv.pop(1)
SHARES_MEMORY = "STRICT_DRIVER" not in os.environ
SMALL_BENCH = ("bench", "--quick", "--scenario", "write", "--size", "4K")


class CommandTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.cache = Path(folder.name)

    def environment(self, variables):
        return {**os.environ, "XDG_CACHE_HOME": str(self.cache), "NO_COLOR": "", "TERM": "xterm", **variables}

    def run_command(self, *words, status=0, **variables):
        result = subprocess.run(
            [COMMAND, *words], capture_output=True, text=True, env=self.environment(variables), check=False
        )
        self.assertEqual(result.returncode, status, result.stderr)
        self.assertNotIn("\033", result.stdout + result.stderr)
        self.assertNotIn("strict driver:", result.stderr)
        return result

    def run_json(self, *words, **variables):
        return json.loads(self.run_command(*words, "--json", **variables).stdout)

    def run_on_terminal(self, *words, **variables):
        ours, theirs = pty.openpty()
        with subprocess.Popen([COMMAND, *words], stdout=theirs, stderr=theirs, env=self.environment(variables)):
            os.close(theirs)
            screen = b""
            try:
                while piece := os.read(ours, 4096):
                    screen += piece
            except OSError:  # Linux reports the end of a terminal so.
                pass
        os.close(ours)
        return screen.decode()

    def test_help_and_version(self):
        for words in (["--help"], ["probe", "--help"], ["help", "bench"], ["devices", "-h"]):
            self.assertIn("Example", self.run_command(*words).stdout)
        self.assertRegex(self.run_command("--version").stdout, r"^clferry \d+\.\d+\.\d+\n$")

    def test_wrong_usage_exits_with_2_and_names_the_cause(self):
        for words, cause in (
            ([], "Usage"),
            (["prob"], "is no command"),
            (["probe", "--fast"], "unknown option --fast"),
            (["probe", "-x"], "unknown option -x"),
            (["probe", "--device"], "needs a value"),
            (["probe", "--max-size", "4K"], "at least 1 MiB"),
            (["bench", "--size", "64", "mb"], "multiple of 4 KiB"),
            (["bench", "--size", "4096", "kb"], "needs quotes"),
            (["bench", "--size", "1,5M"], "comma"),
            (["bench", "--scenario", "\033[2Jfly"], "no scenario"),
            (["bench", *["--size=4K"] * 17], "at most 16"),
        ):
            result = self.run_command(*words, status=2)
            self.assertIn(cause, result.stderr)
            self.assertEqual(result.stdout, "")

    def test_failure_exits_with_1(self):
        for command in ("devices", "probe", "bench"):
            result = self.run_command(command, status=1, OCL_ICD_VENDORS=str(self.cache))
            self.assertIn("no OpenCL platform", result.stderr)
        self.assertIn("no OpenCL device matches", self.run_command("probe", "--device", "abacus", status=1).stderr)
        self.assertIn("largest buffer", self.run_command("bench", "--size", "100T", status=1).stderr)

    def test_devices(self):
        devices = self.run_json("devices", POCL_DEVICES="pthread pthread", CLFERRY_DEVICE="1")["devices"]
        self.assertEqual([(d["default"], d["probed"]) for d in devices], [(False, False), (True, False)])
        self.assertIn("(default)", self.run_command("devices").stdout)

    def test_colour_and_progress_on_a_terminal_only(self):
        screen = self.run_on_terminal(*SMALL_BENCH)
        self.assertIn("\033[1m", screen)
        self.assertIn("% write", screen)
        self.assertNotIn("\033[1m", self.run_on_terminal(*SMALL_BENCH, NO_COLOR="1"))
        self.assertEqual(self.run_command(*SMALL_BENCH).stderr, "")

    def test_probe_measures_every_path_and_saves_a_profile_that_is_used(self):
        (device,) = self.run_json("probe", "--max-size", "1 mb")["devices"]
        paths = {path["name"]: path for path in device["paths"]}
        # A "yes" also rests on timings, so only the aliasing behind it is asserted.
        for name in ("map-alloc-invalidate", "map-use-write", "map-misaligned-invalidate", "ferry-shared"):
            self.assertIn("a kernel saw" if SHARES_MEMORY else "a kernel missed", paths[name]["reason"])
        for name in ("rw-pageable", "rw-untouched", "rw-pinned", "ferry-pinned", "ferry-staged"):
            self.assertFalse(paths[name]["zero_copy"])
            self.assertTrue(all(sample["round_trip_us"] > 0 for sample in paths[name]["samples"]))
            self.assertEqual(paths[name]["samples"][0]["bytes"], 4096)
        self.assertEqual(paths["svm-fine"]["available"], SHARES_MEMORY)
        self.assertNotIn("wrong data", json.dumps(device))
        self.assertLessEqual(device["zero_copy"], SHARES_MEMORY)
        self.assertEqual(set(device["advice"]), {"small", "streamed", "reused"})
        self.assertIn(device["adopted"]["strategy"], {"staged", "shared" if SHARES_MEMORY else "staged"})
        self.assertEqual(device["adopted"]["alignment"], 1)

        self.assertEqual([str(path) for path in self.cache.glob("clferry/*")], [device["profile"]])
        self.assertTrue(self.run_json(*SMALL_BENCH)["profile_loaded"])
        Path(device["profile"]).write_text("rubbish")
        self.assertIn("ignored the profile", self.run_command(*SMALL_BENCH).stderr)

    def test_probe_opens_with_the_answer_and_reports_a_profile_it_cannot_save(self):
        result = self.run_command("probe", "--max-size=1M", status=1, XDG_CACHE_HOME="/dev/null")
        answers = (r"(?s)^Measuring .*?\n\n  Zero-copy  (Yes|No)\..*Your code  clEnqueueWriteBuffer.*"
                   r"Small.*Streamed.*Reused.*Adopted.*Usual way.*#")
        self.assertRegex(result.stdout, answers)
        self.assertIn("cannot save the profile", result.stderr)

    def test_bench_times_three_variants_and_counts_copies(self):
        results = self.run_json("bench", "--quick", "--size", "4 MiB")["results"]
        rows = {(row["scenario"], row["variant"]): row for row in results}
        transfers = ("write", "read", "write-first", "read-first")
        for scenario in (*transfers, "buffer", "call", "call-alloc", "call-adopted", "pipeline", "simulation"):
            for variant in ("plain", "clferry", "limit"):
                self.assertEqual(rows[scenario, variant]["bytes"], 4 << 20)
                self.assertGreater(rows[scenario, variant]["median_us"], 0)
        for scenario in ("buffer", "buffer-adopted", "buffer-create", "call", "call-alloc", "pipeline"):
            self.assertEqual(rows[scenario, "clferry"]["copied_bytes"], 0 if SHARES_MEMORY else 8 << 20)

    def test_bench_skips_the_devices_scenario_with_one_device(self):
        report = self.run_json("bench", "--quick", "--scenario", "devices")
        self.assertEqual(report["results"], [])
        self.assertEqual([entry["scenario"] for entry in report["skipped"]], ["devices"])
        self.assertIn("two devices", report["skipped"][0]["reason"])

    def test_bench_times_devices_alone_and_together(self):
        # The strict driver needs user events, on which PoCL's basic device deadlocks.
        with mock.patch.dict(os.environ, POCL_DEVICES="basic basic" if SHARES_MEMORY else "pthread pthread"):
            report = self.run_json("bench", "--quick", "--scenario", "devices", "--size", "256K")
        rows = {row["variant"]: row for row in report["results"]}
        self.assertEqual((list(rows), report["skipped"]), (["plain", "clferry", "limit"], []))
        self.assertLess(rows["limit"]["median_us"], rows["plain"]["median_us"])
        self.assertRegex(rows["clferry"]["how"], r"\d+% \+ \d+%")


unittest.main()
