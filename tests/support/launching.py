"""What the tests of `clferry run` and `clferry doctor` share. Their first argument is the build folder."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

BUILD = Path(sys.argv.pop(1)).resolve()
COMMAND = BUILD / "clferry"
IS_STRICT = "STRICT_DRIVER" in os.environ

# A shell's & and nohup make these ignored, which every program that a test starts would inherit.
for ending in signal.SIGHUP, signal.SIGINT, signal.SIGQUIT:
    if signal.getsignal(ending) == signal.SIG_IGN:
        signal.signal(ending, signal.SIG_DFL)


def only_if(applies):
    """For a test that means nothing on this driver. unittest's skips are for a missing tool, and count as not run."""
    return lambda test: test if applies else None


def attached_late(at, run=False, record=False, every=0):
    """The start of a command whose program gets layers at that read, write or launch. See layer/attach/late.c."""
    layers = [f"LATE_RUN={BUILD}/libclferry-run.so"] * run + [f"LATE_RECORD={BUILD}/libclferry-record.so"] * record
    return ["env", "-u", "OPENCL_LAYERS", f"LD_PRELOAD={BUILD}/tests/layer/attach/liblate.so", f"LATE_AT={at}",
            f"LATE_EVERY={every}", *layers]


def violations_in(result):
    return re.findall(r"strict driver: (.*)", result.stderr)


class LaunchTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def execute(self, *words, status=0, stdin="", violations=(), **variables):
        """The strict driver has to report exactly `violations`, unless that is None."""
        environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
        result = subprocess.run(
            list(map(str, words)), input=stdin, capture_output=True, text=True, env=environment, timeout=500
        )
        if status is not None:
            self.assertEqual(result.returncode, status, f"{words}\n{result.stdout}{result.stderr}")
        if violations is not None:
            self.assertCountEqual(violations_in(result), violations, result.stderr)
        return result

    def examine(self, *words, **options):
        """Runs `clferry doctor` with these arguments. The result has the JSON as `report`."""
        path = self.folder / "report.json"
        result = self.execute(COMMAND, "doctor", "--json", path, *words, **options)
        result.report = json.loads(path.read_text())
        return result

    def accelerate(self, *words, force=True, command=COMMAND, **options):
        """The result has the statistics as `stats`."""
        path = self.folder / "stats.json"
        result = self.execute(command, "run", *["--force"] * force, "--stats", path, "--", *words, **options)
        result.stats = json.loads(path.read_text())
        return result
