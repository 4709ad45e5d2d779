"""`clferry doctor` as a user meets it; test_findings.py has its rules. Usage: test_doctor.py BUILD-DIR [CLASS]"""

import gzip
import json
import os
import shutil
import signal
import unittest
from pathlib import Path

from launching import BUILD, COMMAND, LaunchTest

PROGRAMS = BUILD / "tests" / "programs"
ATTACH = BUILD / "tests" / "layer" / "preload"
CLIENT = ATTACH / "client_linked"
TRACES = Path(__file__).parents[1] / "trace" / "saved"
PARTS = "kernel", "moving", "waiting", "allocation", "compiling", "other"


def ids(report):
    return [finding["id"] for finding in report["findings"]]


def errors(report):
    return [finding for finding in report["findings"] if finding["severity"] == "error"]


class Transparent(LaunchTest):
    def test_random_programs_act_the_same_and_have_no_error(self):
        words = PROGRAMS / "random_program", 1, 8
        result = self.examine(*words)
        self.assertEqual(result.stdout.splitlines(), self.execute(*words).stdout.splitlines())
        # To its calls, a program that makes invalid ones on purpose and goes on looks like one that ignores them.
        found = {(finding["id"], finding["confidence"]) for finding in errors(result.report)}
        self.assertLessEqual(found, {("call-failed", "suspected")})
        left_out = os.environ.get("RANDOM_WITHOUT", "") + " make_invalid_call"
        self.assertEqual(errors(self.examine(*words, RANDOM_WITHOUT=left_out).report), [])


class Recording(LaunchTest):
    def test_semantics_hold(self):
        # Hashing makes a call outlast its event, which these cases would object to.
        cases = [name for name in self.execute(PROGRAMS / "semantics").stdout.split() if "describe" not in name]
        self.examine(PROGRAMS / "semantics", *cases, CASE_KIB=1024)

    def test_recording_outlasts_a_fork_handler_that_waits_for_another_thread(self):
        result = self.examine(PROGRAMS / "semantics", "fork_handler_waits_for_other_threads_calls", CASE_KIB=1024)
        self.assertIs(result.report["complete"], True)

    def test_a_fork_handler_in_the_child_leaves_the_parents_log_alone(self):
        result = self.examine(PROGRAMS / "semantics", "fork_handler_calls_opencl_in_the_child", CASE_KIB=1024)
        self.assertIs(result.report["complete"], True)
        self.assertLess(result.report["calls"], 1000)

    def test_own_examples_have_no_error(self):
        for name in "one_line", "round_trip", "legacy_call", "adopt", "heat", "image_pipeline":
            with self.subTest(name):
                self.assertEqual(errors(self.examine(BUILD / "examples" / name).report), [])

    def test_every_way_of_attaching_sees_the_same_calls(self):
        layerless = {"LD_LIBRARY_PATH": ATTACH / "layerless"}
        calls = self.examine(CLIENT).report["calls"]
        self.assertEqual(calls, 8)
        self.assertEqual(self.examine(CLIENT, **layerless).report["calls"], calls)
        loading = self.examine(ATTACH / "client_loading", "libOpenCL.so", **layerless)
        self.assertEqual(loading.report["calls"], 2 * calls)

    def test_children_are_followed_and_output_and_status_are_kept(self):
        result = self.examine("sh", "-c", f"'{CLIENT}' & '{CLIENT}'; wait; echo out; exit 7", status=7)
        self.assertEqual((result.stdout, result.report["processes"], result.report["calls"]), ("out\n", 2, 16))
        self.assertIn("exited with status 7", result.stderr)

    def test_killed_program_gets_its_report(self):
        result = self.examine(CLIENT, "kill -KILL $PPID", status=-signal.SIGKILL)
        self.assertEqual(result.report["calls"], 8)
        self.assertRegex(result.stderr, r"signal\s9")

    def test_program_without_opencl_is_told_so(self):
        result = self.examine("true")
        self.assertIn("no OpenCL call", result.stderr)
        self.assertEqual((result.report["calls"], result.report["findings"]), (0, []))

    def test_site_is_the_line_of_source(self):
        site = self.examine(CLIENT).report["findings"][0]["sites"][0]
        self.assertEqual(site["function"], "round_trip")
        self.assertIn("Buffer)(queue", Path(site["file"]).read_text().splitlines()[site["line"] - 1])

    def test_stripped_program_has_its_module(self):
        self.execute("strip", "-o", self.folder / "bare", CLIENT)
        site = self.examine(self.folder / "bare").report["findings"][0]["sites"][0]
        self.assertEqual((site["module"], site["line"]), (str(self.folder / "bare"), None))

    def test_names_stay_text(self):
        program = os.fsdecode(bytes(self.folder) + b'/a\x1b[2J"\\<script>\xc2\x9b\n')
        shutil.copy(CLIENT, program)
        self.execute("strip", program)
        result = self.examine("--timeline", self.folder / "timeline", program)
        self.assertNotRegex(result.stderr, "[\x1b\x9b]")
        self.assertEqual(result.report["command"], program)
        self.assertTrue(json.loads((self.folder / "timeline").read_text())["traceEvents"])

    def test_timeline_has_threads_and_queues_on_one_clock(self):
        path = self.folder / "timeline"
        report = self.examine("--timeline", path, PROGRAMS / "legacy", "blocking", CASE_KIB=8192).report
        events = json.loads(path.read_text())["traceEvents"]
        tracks = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
        launches = [event for event in events if event["name"] == "clEnqueueNDRangeKernel"]
        kernels = [event for event in events if event["name"] == "add_one"]
        self.assertEqual((len(launches), len(kernels)), (13, 13))
        for launch, kernel in zip(launches, kernels):
            self.assertEqual((tracks[launch["tid"]][:6], tracks[kernel["tid"]][:5]), ("thread", "queue"))
            self.assertLessEqual(launch["ts"], kernel["ts"])
        time = report["time"]
        self.assertAlmostEqual(sum(event["dur"] for event in kernels) / 1e6, time["device_kernel_seconds"], 4)
        parts = sum(time[f"{part}_seconds"] for part in PARTS)
        self.assertAlmostEqual(parts + time["hashing_seconds"], time["wall_seconds"], 3)

    def test_hashing_can_be_switched_off(self):
        report = self.examine("--no-hash", PROGRAMS / "legacy", "blocking", CASE_KIB=8192).report
        self.assertEqual(report["time"]["hashing_seconds"], 0)
        self.assertIn("Hashing was off, so contents were not checked.", report["notes"])


class Saved(LaunchTest):
    def load(self, contents, status=0):
        (self.folder / "trace").write_bytes(contents)
        return self.execute(COMMAND, "doctor", "--load", self.folder / "trace", status=status).stderr

    def test_saved_trace_gives_the_same_report_without_program_or_driver(self):
        program = shutil.copy(CLIENT, self.folder)
        first = self.examine("--save", self.folder / "trace", program)
        os.remove(program)
        second = self.examine("--load", self.folder / "trace", OCL_ICD_VENDORS=self.folder)
        self.assertEqual((second.report, second.stderr), (first.report, first.stderr))

    def test_trace_of_format_1_opens(self):
        report = self.examine("--load", TRACES / "format-1.trace").report
        expected = {"unordered-access", "round-trip", "buffer-churn", "host-changed-in-flight"}
        self.assertLessEqual(expected, set(ids(report)))
        self.assertTrue(report["complete"])
        self.assertEqual(Path(report["findings"][0]["sites"][0]["file"]).name, "habits.c")

    def test_fail_on(self):
        self.examine("--fail-on", "error", "--load", TRACES / "format-1.trace", status=1)
        self.examine("--fail-on", "error", CLIENT)
        self.examine("--fail-on", " Waste", CLIENT, status=1)
        self.examine("--fail-on", "waste", "sh", "-c", f"'{CLIENT}'; exit 5", status=5)
        self.assertIn("error or waste", self.execute(COMMAND, "doctor", "--fail-on", "all", "true", status=2).stderr)

    def test_report_fits_a_screen(self):
        lines = self.examine("--load", TRACES / "format-1.trace").stderr.splitlines()
        self.assertLessEqual(len(lines), 60)
        self.assertLessEqual(max(map(len, lines)), 120)

    def test_cut_trace_gives_a_report(self):
        whole = (TRACES / "format-1.trace").read_bytes()
        self.assertRegex(self.load(whole[: len(whole) // 2]), r"(?s)[1-9]\d*\sOpenCL\scalls.*cut short")
        self.assertIn("cut short", self.load(whole[:20]))

    def test_refusals_name_the_cause(self):
        whole = (TRACES / "format-1.trace").read_bytes()
        for contents, cause in [
            (b"", "empty"),
            (b'{"calls": 3}', "no trace"),
            (gzip.compress(whole), "compressed"),
            (whole.replace(b"\n", b"\r\n"), "line ends"),
            (whole.replace(b"trace 1", b"trace 9", 1), "newer clferry"),
            (whole[:500] + bytes([whole[500] ^ 1]) + whole[501:], "damaged"),
            (whole + whole, "one trace"),
            (whole[:17] + bytes([whole[17] ^ 1]) + whole[18:], "damaged"),
        ]:
            with self.subTest(cause):
                self.assertIn(cause, self.load(contents, status=1))
        os.truncate(self.folder / "trace", (4 << 30) + 1)
        for path, cause in [("trace", "4 GiB"), ("none", "No such file"), (".", "directory")]:
            self.assertIn(cause, self.execute(COMMAND, "doctor", "--load", self.folder / path, status=1).stderr)

    def test_trace_is_not_overwritten_by_its_report(self):
        trace = Path(shutil.copy(TRACES / "format-1.trace", self.folder))
        self.execute(COMMAND, "doctor", "--load", trace, "--html", trace, status=1)
        self.assertEqual(trace.read_bytes(), (TRACES / "format-1.trace").read_bytes())


if __name__ == "__main__":
    unittest.main()
