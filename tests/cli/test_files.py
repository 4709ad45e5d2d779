"""Every output is written whole, and replaces nothing that the user needs. Usage: test_files.py BUILD-DIR"""

import json
import os
import shutil
import signal
import subprocess
import unittest
from pathlib import Path

from launching import BUILD, COMMAND, LaunchTest

GUEST = BUILD / "tests" / "layer" / "record" / "guest"
TRACE = Path(__file__).resolve().parent.parent / "trace" / "saved" / "format-1.trace"
OUTPUTS = [("run", "--stats"), *(("doctor", option) for option in ("--json", "--html", "--timeline", "--save"))]


class Files(LaunchTest):
    def setUp(self):
        super().setUp()
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.folder)
        self.old = Path("old")
        self.old.write_text("old")

    def expect_untouched(self):
        self.assertEqual((os.listdir(), self.old.read_text()), (["old"], "old"))

    def start(self, *words):
        """Returns once the program has printed a line."""
        child = subprocess.Popen([COMMAND, *words], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                 start_new_session=True)
        for cleanup in child.wait, child.stdout.close, child.stdin.close:
            self.addCleanup(cleanup)
        child.stdout.readline()
        return child

    def test_mistyped_program_leaves_the_old_file_and_no_new_one(self):
        for output in OUTPUTS:
            for name in "old", "new":
                self.execute(COMMAND, *output, name, "--", "./no-such-program", status=127)
                self.execute(COMMAND, *output, name, "--", "env", "./no-such-program", status=127)
                self.execute(COMMAND, *output, name, "--", "sh", "-c", "exec ./old", status=126)
                self.expect_untouched()

    def test_program_that_used_opencl_gets_its_report_whatever_its_status(self):
        words = "sh", "-c", f"'{GUEST}' few_calls; exit 127"
        self.assertEqual(self.examine(*words, status=127).report["processes"], 1)
        self.assertEqual(self.accelerate(*words, status=127).stats["processes"], 1)

    def test_killed_command_leaves_the_old_file(self):
        for output in OUTPUTS:
            child = self.start(*output, "old", "sh", "-c", "echo; exec cat")
            self.expect_untouched()
            child.kill()
            child.wait()
            self.expect_untouched()

    def test_damaged_trace_leaves_the_old_report(self):
        for option in "--json", "--html", "--timeline":
            self.execute(COMMAND, "doctor", "--load", "/dev/stdin", option, "old", stdin="no trace", status=1)
            self.expect_untouched()

    def test_failed_write_leaves_the_old_file(self):
        limited = "bash", "-c", 'ulimit -f 1; exec "$@"', "-", COMMAND
        for option in "--json", "--html", "--timeline":
            result = self.execute(*limited, "doctor", "--load", TRACE, option, "old", status=1)
            self.assertIn("File too large", result.stderr)
            self.expect_untouched()

    def test_interrupted_probe_leaves_the_old_page(self):
        terminal, screen = os.openpty()
        for end in terminal, screen:
            self.addCleanup(os.close, end)
        words = COMMAND, "probe", "--no-save", "--html", "old"
        child = subprocess.Popen(words, stderr=screen, env={**os.environ, "TERM": "xterm"})
        self.assertEqual(os.read(terminal, 1), b"\r")  # its progress bar
        child.terminate()
        self.assertEqual(child.wait(), -signal.SIGTERM)
        self.expect_untouched()

    def test_program_is_never_replaced(self):
        shutil.copy(shutil.which("true"), "app")
        os.symlink("app", "link")
        os.link("app", "twin")
        Path("script.py").write_text("#!/usr/bin/env python3\n")
        Path("job").write_text("true\n")
        Path("job").chmod(0o755)
        before = {path: path.read_bytes() for path in Path().iterdir()}
        for output in OUTPUTS:
            for words in "app app", "link ./app", "twin ./link", "./app old", "app true", "script.py true", "job true":
                with self.subTest(output, words=words):
                    path = f"{self.folder}:{os.environ['PATH']}"
                    self.assertIn("program", self.execute(COMMAND, *output, *words.split(), status=1, PATH=path).stderr)
        self.execute(COMMAND, "probe", "--html", "app", status=1)
        self.assertEqual({path: path.read_bytes() for path in Path().iterdir()}, before)

    def test_input_is_never_replaced(self):
        for output in OUTPUTS:
            self.execute(COMMAND, *output, "old", "cat", self.folder / "old", status=1)
            self.execute(COMMAND, *output, "old", "true", "--input=old", status=1)
            self.execute("sh", "-c", 'exec "$@" <old', "-", COMMAND, *output, "old", "cat", status=1)
            self.expect_untouched()

    def test_earlier_output_is_replaced_whatever_its_mode_and_use(self):
        for output in OUTPUTS:
            self.execute(COMMAND, *output, "out", "true")
            os.chmod("out", 0o755)
            self.execute(COMMAND, *output, "out", "test", "-s", "out")
            os.remove("out")

    def test_one_file_for_two_purposes(self):
        os.symlink("new", "link")
        for second in "./new", "link":
            result = self.execute(COMMAND, "doctor", "--json", "new", "--save", second, "true", status=1)
            self.assertIn("two purposes", result.stderr)
        self.execute(COMMAND, "doctor", "--json", "/dev/null", "--save", "/dev/null", "true")

    def test_unwritable_output_is_refused_before_the_program_starts(self):
        for output in OUTPUTS:
            for path in "missing/out", ".", "old/out", "/proc/out", "", "/dev/fd/99", "/dev/stdin", "x" * 300:
                with self.subTest(output, path=path):
                    self.assertIn("cannot write", self.execute(COMMAND, *output, path, "touch", "ran", status=1).stderr)
                    self.expect_untouched()

    def test_links_are_followed_and_modes_kept(self):
        os.symlink("old", "link")
        self.old.chmod(0o640)
        self.execute(COMMAND, "run", "--stats", "link", "true")
        self.assertEqual((os.readlink("link"), self.old.stat().st_mode & 0o777), ("old", 0o640))
        self.assertEqual(json.loads(self.old.read_text())["processes"], 0)

    def test_pipe_is_written_to(self):
        os.mkfifo("fifo")
        for output in OUTPUTS:
            with subprocess.Popen(["cat", "fifo"], stdout=subprocess.PIPE) as reader:
                self.execute(COMMAND, *output, "fifo", "true")
                self.assertTrue(reader.stdout.read())
            self.assertTrue(Path("fifo").is_fifo())

    def test_standard_output_keeps_what_the_program_wrote(self):
        for path in "/dev/stdout", "/dev/fd/3", "old":
            self.execute("sh", "-c", 'exec "$@" >old 3>&1', "-", COMMAND, "run", "--stats", path, "echo", "first")
            first, rest = self.old.read_text().split("\n", 1)
            self.assertEqual((first, json.loads(rest)["processes"]), ("first", 0))

    def test_report_arrives_when_the_program_removes_its_folder(self):
        for output in OUTPUTS:
            for script in "rm -r out", "rm -r out; mkdir out", "rm -f out/* out/.[a-z]*":
                os.makedirs("out/deep", exist_ok=True)
                self.execute(COMMAND, *output, "out/deep/report", "sh", "-c", f"{script}; true")
                self.assertEqual(os.listdir("out/deep"), ["report"])
                self.assertTrue(os.path.getsize("out/deep/report"))
                shutil.rmtree("out")

    def test_report_arrives_however_often_the_signal_comes(self):
        for number in signal.SIGTERM, signal.SIGINT, signal.SIGHUP:
            for output in OUTPUTS[:2]:
                child = self.start(*output, "old", GUEST, "many_calls_later")
                while child.poll() is None:
                    os.killpg(child.pid, number)
                self.assertEqual((child.returncode, json.loads(self.old.read_text())["processes"]), (-number, 1))
                self.old.write_text("old")

    def test_report_arrives_when_the_driver_cannot_write_its_files(self):
        limited = "bash", "-c", 'ulimit -f 100; exec "$@"', "-", COMMAND
        self.execute(*limited, "doctor", "--json", "old", GUEST, "few_calls", POCL_CACHE_DIR=self.folder / "cache")
        self.assertEqual(json.loads(self.old.read_text())["processes"], 1)


if __name__ == "__main__":
    unittest.main()
