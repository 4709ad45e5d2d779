"""bench/real and bench/run.py work at tiny sizes, and fail on a wrong result or a missing program.

Usage: test_benchmarks.py BUILD-DIR PYTHON"""

import json
import os
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

from launching import BUILD, COMMAND, LaunchTest

PYTHON = sys.argv.pop(1)
BENCH = Path(__file__).resolve().parents[2] / "bench"
NAME_THE_DEVICE = "import cv2, pyopencl; print(pyopencl.get_platforms()[0].get_devices()[0].name)"
DEVICE = subprocess.run([PYTHON, "-c", NAME_THE_DEVICE], capture_output=True, text=True, check=False).stdout.strip()

# As sitecustomize.py, it flips one bit of the third array that the program downloads.
FLIP_ONE_BIT = """
import itertools, pyopencl.array
get, calls = pyopencl.array.Array.get, itertools.count()
def flipping_get(self):
    result = get(self)
    result.view("u1")[-1, -1] ^= next(calls) == 2
    return result
pyopencl.array.Array.get = flipping_get
"""


class Benchmark(LaunchTest):
    def bench(self, script, *words, command=COMMAND, **options):
        """The result has the JSON as `figures`."""
        path = self.folder / "figures.json"
        result = self.execute(PYTHON, BENCH / script, *words, "--clferry", command, "--json", path, **options)
        result.figures = json.loads(path.read_text())
        return result

    def wrapper(self, line):
        """A stand-in for the command, so that a fault is there only under `run`."""
        path = self.folder / "wrapper"
        path.write_text(f"#!/bin/bash\n{line}\n")
        path.chmod(0o755)
        return path


@unittest.skipUnless(DEVICE and shutil.which("ffmpeg"), "ffmpeg, OpenCV or PyOpenCL is not installed")
class Real(Benchmark):
    def real(self, *words, device=DEVICE, **options):
        return self.bench("real", *words, "--device", device, "--shrink", 64, "--runs", 1, **options)

    def test_every_workload_is_compared_and_timed(self):
        result = self.real()
        self.assertEqual(len(result.figures["rows"]), 10)
        for row in result.figures["rows"]:
            with self.subTest(row["workload"]):
                self.assertEqual(row["speed_up"], row["bare_ms"] / row["run_ms"])
                self.assertEqual(row["cpu_ratio"], row["run_cpu_s"] / row["bare_cpu_s"])
                self.assertRegex(result.stdout, rf"{row['workload']} .* {row['speed_up']:.2f}x .*\n +processes=1")
                turn, = row["turns"]
                self.assertGreaterEqual(turn["hashes"], 4)
                self.assertGreaterEqual(turn["stats"]["passed_calls"] + turn["stats"]["accelerated_calls"], 8)

    def test_doctor_is_timed_beside_bare(self):
        result = self.real("pyopencl-array", "--doctor", "--traces", self.folder)
        row, = result.figures["rows"]
        self.assertEqual(row["overhead"], row["doctor_ms"] / row["bare_ms"] - 1)
        self.assertEqual(row["saved_ms"], row["bare_all_ms"] - row["run_all_ms"])
        self.assertEqual(row["forecast_ms"], row["turns"][0]["doctor_stats"]["run_gain_seconds"] * 1e3)
        self.assertTrue((self.folder / "pyopencl-array.trace").exists())
        self.assertRegex(result.stdout, rf"pyopencl-array .* {row['speed_up']:.2f}x ")
        self.assertRegex(result.stdout, r"pyopencl-array .* [-+][\d.]+% .*\n +calls=\d+")

    def test_one_wrong_bit_fails(self):
        (self.folder / "sitecustomize.py").write_text(FLIP_ONE_BIT)
        command = self.wrapper(f'PYTHONPATH="{self.folder}" exec "{COMMAND}" "$@"')
        result = self.real("pyopencl-array", command=command, status=1)
        self.assertIn("pyopencl-array FAILED: the output differs: hash 2 ", result.stderr)
        self.assertEqual((result.figures["rows"], list(result.figures["failures"])), ([], ["pyopencl-array"]))

    def test_other_frames_from_ffmpeg_fail(self):
        command = self.wrapper(f'exec "{COMMAND}" "${{@/unsharp_opencl/unsharp_opencl=luma_amount=1.1}}"')
        self.assertIn("the output differs: hash 0 ", self.real("ffmpeg-1080p", command=command, status=1).stderr)

    def test_a_missing_program_fails(self):
        (self.folder / "taskset").symlink_to(shutil.which("taskset"))
        result = self.real("ffmpeg-1080p", PATH=self.folder, status=1)
        self.assertIn("ended with status 127", result.figures["failures"]["ffmpeg-1080p"])

    def test_no_program_falls_back_on_another_device(self):
        names = ["opencv-4k", "ffmpeg-1080p", "pyopencl-array"]
        self.assertEqual(list(self.real(*names, device="absent", status=1).figures["failures"]), names)


class Legacy(Benchmark):
    def legacy(self, *words, **options):
        return self.bench("run.py", *words, "--legacy", BUILD / "tests/programs/legacy", "--runs", 1, **options)

    def test_chosen_rows_have_their_ratios_and_first_trips(self):
        result = self.legacy("blocking,fresh_result:4:idle", "single_upload:64:idle")
        rows = result.figures["rows"]
        self.assertEqual([(row["case"], row["kib"], "first_us" in row["run"]) for row in rows],
                         [("blocking", 4, True), ("fresh_result", 4, True), ("single_upload", 64, False)])
        for row in rows:
            self.assertEqual(row["share_of_pinned"], row["pinned"]["steady_us"] / row["run"]["steady_us"])
            self.assertEqual(row["speed_up"], row["bare"]["steady_us"] / row["run"]["steady_us"])
            self.assertEqual(row["stats"]["processes"], 1)
            self.assertRegex(result.stdout, rf"\n{row['case']} .* {row['share_of_pinned']:.3f} ")

    def test_each_load_has_its_cores_and_spinners(self):
        log = self.folder / "log"
        count = 'grep -ls "^PPid:.$PPID$" /proc/[0-9]*/status | wc -l'  # the wrapper and the spinners
        cores = f'"{PYTHON}" -c "import os; print(len(os.sched_getaffinity(0)))"'
        self.legacy("blocking:4", command=self.wrapper(f'echo $({cores}) $({count}) >>"{log}"; exec "{COMMAND}" "$@"'))
        every = len(os.sched_getaffinity(0))
        self.assertEqual(log.read_text().splitlines(), [f"{every} 1", "1 1", f"{every} {every + 1}"])

    def test_a_case_that_fails_or_is_skipped_fails(self):
        self.assertIn("there is no case named absent", self.legacy("absent:4:idle", status=1).stderr)
        self.assertIn("the size is not whole rows", self.legacy("rectangle:4:idle", status=1).stderr)


if __name__ == "__main__":
    unittest.main(verbosity=2)
