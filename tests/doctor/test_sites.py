"""Where `clferry doctor` places a finding. Usage: test_sites.py BUILD-DIR PYTHON CLASS

The class Python tries PYTHON, this interpreter, and those in CLFERRY_TEST_PYTHONS, which is divided like PATH."""

import os
import re
import subprocess
import sys
import unittest
from pathlib import Path

from launching import BUILD, LaunchTest

PYTHON = sys.argv.pop(1)
HERE = Path(__file__).resolve().parent
PROGRAMS = BUILD / "tests" / "doctor"


def marks_in(name, pattern):
    """Pairs of a mark and its line."""
    lines = enumerate((HERE / name).read_text(encoding="utf-8").splitlines(), 1)
    return {(mark[1], number) for number, line in lines if (mark := re.search(pattern, line))}


def sites_of(report):
    return [(finding["id"], site) for finding in report["findings"] for site in finding["sites"]]


def has_module(name):
    return subprocess.run([PYTHON, "-c", f"import {name}"], capture_output=True, check=False).returncode == 0


class Python(LaunchTest):
    def test_each_line_of_each_thread_with_the_gil_and_without(self):
        script = HERE / "with_ctypes.py"
        wanted = {(function, str(script), line) for function, line in marks_in(script.name, r"# leak (\S+)$")}
        others = filter(None, os.environ.get("CLFERRY_TEST_PYTHONS", "").split(os.pathsep))
        for python in {PYTHON, sys.executable, *others}:
            with self.subTest(python):
                sites = [site for _, site in sites_of(self.examine(python, script).report)]
                self.assertEqual({(site["function"], site["file"], site["line"]) for site in sites},
                                 wanted | {("far", "/far/away.py", 1003)})


class Packages(LaunchTest):
    def lines_of(self, source, **variables):
        script = self.folder / "job.py"
        script.write_text(source)
        sites = [site for _, site in sites_of(self.examine(PYTHON, script, **variables).report)]
        self.assertEqual({site["file"] for site in sites}, {str(script)})
        return {site["line"] for site in sites}

    @unittest.skipUnless(has_module("pyopencl"), "PyOpenCL is not installed")
    def test_pyopencl(self):
        self.assertEqual({4, 5}, self.lines_of("""import numpy, pyopencl.array
queue = pyopencl.CommandQueue(pyopencl.create_some_context(False))
for i in range(8):
    array = pyopencl.array.to_device(queue, numpy.full(1 << 18, i, "f4"))
    array.get()
"""))

    @unittest.skipUnless(has_module("cv2"), "OpenCV is not installed")
    def test_opencv(self):
        self.assertEqual({3, 4}, self.lines_of("""import cv2, numpy
for i in range(8):
    picture = cv2.UMat(numpy.full((1024, 1024), i, "u1"))
    picture.get()
""", OPENCV_OPENCL_DEVICE=":CPU:0"))


class Bindings(LaunchTest):
    def test_site_is_in_the_programs_header_and_the_text_has_its_caller(self):
        ((_, caller),) = marks_in("bindings.cpp", r"/\* (caller) \*/$")
        for program in "bindings-O0", "bindings-O2":
            with self.subTest(program):
                result = self.examine(PROGRAMS / program)
                sites = sites_of(result.report)
                self.assertEqual({Path(site["file"]).name for _, site in sites}, {"bindings.h"})
                self.assertEqual({(id_, site["line"]) for id_, site in sites},
                                 marks_in("bindings.h", r"; +/\* (\S+) \*/$"))
                self.assertRegex(" ".join(result.stderr.split()),
                                 rf"app::Filter::step \(bindings.h:\d+\) from main \(bindings.cpp:{caller}\)")


class Wrappers(LaunchTest):
    def test_site_is_the_caller_of_a_wrapper_and_the_text_has_both(self):
        for program in "with_wrappers-O0", "with_wrappers-O2":
            with self.subTest(program):
                result = self.examine("--save", self.folder / "trace", PROGRAMS / program)
                self.assertEqual({(id_, site["line"]) for id_, site in sites_of(result.report)},
                                 marks_in("with_wrappers.c", r"; +/\* (\S+) \*/$"))
                self.assertRegex(" ".join(result.stderr.split()), r"at main \(\S+\) via upload \(with_wrappers.c:\d+\)")
                loaded = self.examine("--load", self.folder / "trace")
                self.assertEqual(loaded.report["findings"], result.report["findings"])


class Library(LaunchTest):
    def findings_of(self, program, *words):
        """Where memory is shared, the program's plain writes are avoidable wherever they come from."""
        result = self.examine(program, *words)
        self.assertRegex(" ".join(result.stderr.split()), r"at bump_band \(with_library.c:\d+\) from main ")
        sites = sites_of(result.report)
        return {(id_, site["line"]) for id_, site in sites
                if id_ != "avoidable-copy" or site["function"] != "plain_write"}

    def test_only_the_programs_own_mistakes_are_found(self):
        for linking in "shared", "static":
            with self.subTest(linking):
                self.assertEqual(self.findings_of(PROGRAMS / f"with_library_{linking}", "errs"),
                                 marks_in("with_library.c", r"; +/\* (\S+) \*/$"))

    def test_a_stripped_program_is_not_blamed_either(self):
        self.execute("strip", "-o", self.folder / "bare", PROGRAMS / "with_library_static")
        report = self.examine("--no-preload", self.folder / "bare").report
        self.assertEqual([(id_, site["count"]) for id_, site in sites_of(report)],
                         [("avoidable-copy", 4)] * report["devices"][0]["zero_copy"])


if __name__ == "__main__":
    unittest.main()
