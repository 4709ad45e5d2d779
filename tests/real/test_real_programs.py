"""Real programs give the same output under `run` and `doctor`, which finds no error in them.

Usage: test_real_programs.py BUILD-DIR PYTHON"""

import shutil
import subprocess
import sys
import unittest
from pathlib import Path

from launching import IS_STRICT, LaunchTest

PYTHON = sys.argv.pop(1)
SCRIPTS = Path(__file__).parent
FFMPEG = (
    "ffmpeg -loglevel error -init_hw_device opencl=o:0.0 -filter_hw_device o -f lavfi -i testsrc2=s=1918x1080:r=5:d=2 "
    "-vf format=rgba,hwupload,transpose_opencl,hwdownload,format=rgba -f framemd5 -"
).split()


def has_module(name):
    return subprocess.run([PYTHON, "-c", f"import {name}"], capture_output=True, check=False).returncode == 0


class RealPrograms(LaunchTest):
    def compare(self, *words, strict_blocks=""):
        variables = {"OPENCV_OPENCL_DEVICE": ":GPU:0" if IS_STRICT else ":CPU:0"}
        bare = self.execute(*words, **variables).stdout
        self.assertTrue(bare)
        for force in False, True:
            result = self.accelerate(*words, force=force, CLFERRY_THREADS=2,
                                     STRICT_BLOCKS="" if force else strict_blocks, **variables)
            self.assertEqual(result.stdout, bare)
            if force or IS_STRICT:
                self.assertGreater(result.stats["accelerated_bytes"], 0, result.stats)

        result = self.examine(*words, **variables)
        self.assertEqual(result.stdout, bare)
        self.assertGreater(result.report["calls"], 20)
        self.assertEqual([found for found in result.report["findings"] if found["severity"] == "error"], [])
        self.assertNotIn("unqualified-input", [found["id"] for found in result.report["findings"]])

    @unittest.skipUnless(shutil.which("ffmpeg"), "ffmpeg is not installed")
    def test_ffmpeg(self):
        # Its transfers are non-blocking. Unforced, the layer takes those only from a driver that blocks in them anyway.
        self.compare(*FFMPEG, strict_blocks="all")

    @unittest.skipUnless(has_module("cv2"), "OpenCV is not installed")
    def test_opencv(self):
        self.compare(PYTHON, SCRIPTS / "with_opencv.py")

    @unittest.skipUnless(has_module("pyopencl"), "PyOpenCL is not installed")
    def test_pyopencl(self):
        self.compare(PYTHON, SCRIPTS / "with_pyopencl.py")


if __name__ == "__main__":
    unittest.main(verbosity=2)
