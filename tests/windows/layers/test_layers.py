"""`run` and `doctor` under Wine, on the Khronos loader and Intel's driver. Usage: test_layers.py BUILD-DIR DRIVER-DIR

The loader ignores OPENCL_LAYERS under Wine. So the registry names either relay.c, which reads it, or a layer itself."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import test_findings as findings
from launching import BUILD

DRIVER = Path(sys.argv.pop(1))
PROGRAMS = BUILD / "tests/windows/layers"
TRACE = Path(__file__).parents[2] / "trace/saved/format-1.trace"
KEY = r"HKLM\SOFTWARE\Khronos\OpenCL"
PRODUCT = [BUILD / name for name in ("clferry.exe", "libclferry-run.dll", "libclferry-record.dll")]
ENVIRONMENT = dict(os.environ, WINEDLLOVERRIDES=os.environ["WINEDLLOVERRIDES"] + ";opencl=n")


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


def register(kind, path):
    """Makes this file, or none, the only one of its kind in the registry."""
    subprocess.run(["wine", "reg", "delete", rf"{KEY}\{kind}", "/f"], capture_output=True)
    if path:
        subprocess.run(["wine", "reg", "add", rf"{KEY}\{kind}", "/v", windows_path(path), "/t", "REG_DWORD", "/d", "0"],
                       capture_output=True, check=True)


def setUpModule():
    register("Vendors", DRIVER / "intelocl64.dll")
    register("Layers", PROGRAMS / "librelay.dll")


class LayerTest(unittest.TestCase):
    def setUp(self):
        """The command, the programs and the loader share a folder, whose name the system's code page can spell."""
        folder = tempfile.TemporaryDirectory(prefix="Zoë's tools ", dir=Path.cwd())
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        for file in *PRODUCT, DRIVER / "OpenCL.dll", PROGRAMS / "../plugin_host.exe", PROGRAMS / "libendings.dll", \
                PROGRAMS / "habits.pdb", *PROGRAMS.glob("*.exe"):
            shutil.copy(file, self.folder)

    def use_layer(self, path):
        self.addCleanup(register, "Layers", PROGRAMS / "librelay.dll")
        register("Layers", path)

    def wine(self, *words, status=0, stdin="", **variables):
        result = subprocess.run(["wine", *words], cwd=self.folder, env=dict(ENVIRONMENT, **variables), input=stdin,
                                capture_output=True, encoding="utf-8", errors="replace", timeout=400)
        self.assertEqual(result.returncode, status, f"{words}\n{result.stdout}{result.stderr}")
        return result

    def clferry(self, *words, **options):
        return self.wine("clferry.exe", *words, **options)

    def read_json(self, name):
        return json.loads((self.folder / name).read_text().replace('"file": "Z:', '"file": "'))

    def accelerate(self, *words, **options):
        """Intel's driver shares the host's memory, so nothing would gain without --force."""
        result = self.clferry("run", "--force", "--stats", "stats.json", *words, **options)
        result.stats = self.read_json("stats.json")
        return result

    def examine(self, *words, **options):
        result = self.clferry("doctor", "--json", "report.json", *words, **options)
        result.report = self.read_json("report.json")
        return result


class Starting(LayerTest):
    def texts(self, *words, **options):
        return [json.loads(line) for line in self.wine(*words, **options).stdout.splitlines()]

    def test_arguments_arrive_intact(self):
        words = ["two words", "", 'a "quoted" one', '"', "back\\slash\\", "space and slash\\", '\\"', "tab\there",
                 "Zoë 日本 😀", "*.exe", "%PATH%", "a&b|c^", "--stats", "--"]
        output = "é 日\\..\\our stats.json"
        for ours in ["run"], ["run", "--stats", output, "-q", "--"], ["doctor", "--no-hash"]:
            self.assertEqual(self.texts("clferry.exe", *ours, "plain", "arguments", *words), words)
        self.assertEqual(self.read_json("our stats.json")["processes"], 0)

    def test_a_program_with_its_own_rules_gets_its_line_as_typed(self):
        (self.folder / "my script.bat").write_bytes(b"@echo [%1] [%2]\r\n@exit /b 3\r\n")
        (self.folder / "outer.bat").write_bytes(b'@"clferry.exe" run "-q"  "my script.bat" "plain" a" "b\r\n')
        self.assertEqual(self.wine("cmd", "/c", "outer.bat", status=3).stdout, '["plain"] [a" "b]\n')

    def test_a_program_is_found_without_its_ending(self):
        shutil.copy(self.folder / "plain.exe", self.folder / "plain3.11.exe")
        self.assertEqual(self.texts("clferry.exe", "run", "plain3.11", "arguments", "a"), ["a"])

    def test_names_that_differ_in_case_are_one_file(self):
        result = self.clferry("doctor", "--json", "report", "--html", "REPORT", "plain", status=1)
        self.assertIn("two purposes", result.stderr)

    def test_streams_are_the_programs(self):
        result = self.clferry("run", "-q", "plain", "copy", stdin="one\ntwo\n")
        self.assertEqual((result.stdout, result.stderr), ("one\ntwo\n", "one\ntwo\n"))

    def test_all_bits_of_the_exit_code_are_passed_on(self):
        # 139 is no crash here, as it is behind a shell on Linux.
        for code, kind, ending in [("8B", None, "exited with status 139"),
                                   ("FFFFFFFF", None, "exited with status 0xFFFFFFFF"),
                                   ("C00000FD", "crash", "was ended with status 0xC00000FD (Stack overflow)"),
                                   ("C000013A", "stopped", "was ended with status 0xC000013A (Ctrl-C)")]:
            for command in ["run"], ["doctor", "--json", "report.json"]:
                result = self.wine("plain.exe", "start", "--", "clferry", *command, "plain", "exit", code)
                self.assertEqual(result.stdout, f"exit code {code}\n")
            report = self.read_json("report.json")
            self.assertEqual((report["abnormal_end"] and report["abnormal_end"]["kind"], report["ending"]),
                             (kind, ending))

    def test_the_program_decides_what_ctrl_c_does(self):
        for more, code in ([], "C000013A"), (["and-go-on"], "7"):
            result = self.wine("plain.exe", "start-in-console", "--", "clferry", "run", "plain", "interrupt", *more)
            self.assertEqual(result.stdout, f"exit code {code}\n")
            self.assertIn("no process attached", result.stderr)

    def test_the_program_ends_with_the_command(self):
        with subprocess.Popen(["wine", "clferry.exe", "run", "plain", "wait"], cwd=self.folder, env=ENVIRONMENT,
                              stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as command:
            self.assertEqual(command.stdout.readline(), "waiting\n")
            command.send_signal(signal.SIGKILL)
            self.assertEqual(command.stdout.read(), "")  # the program has held the pipe open

    def test_what_cannot_start(self):
        (self.folder / "text.exe").write_text("no program")
        for command in "run", "doctor":
            self.assertIn('cannot run "日本": No such file', self.clferry(command, "日本", status=127).stderr)
            self.assertIn('cannot run "text"', self.clferry(command, "text", status=126).stderr)
        (self.folder / "libclferry-run.dll").unlink()
        self.assertIn("libclferry-run.dll is missing", self.clferry("run", "plain", status=1).stderr)

    def test_our_layer_comes_first_and_replaces_an_outer_commands(self):
        asking = "plain", "variable", "OPENCL_LAYERS"
        self.assertEqual(self.texts("clferry.exe", "doctor", "clferry", "run", *asking, OPENCL_LAYERS="C:\\théirs.dll"),
                         [windows_path(self.folder / "libclferry-run.dll") + ";C:\\théirs.dll"])

    def test_a_folder_that_the_loader_cannot_spell_goes_by_its_short_name(self):
        folder = self.folder / "日本; tools"
        folder.mkdir()
        for file in PRODUCT:
            shutil.copy(file, folder)
        result = self.wine(folder / "clferry.exe", "run", "--force", "plugin_host", "libendings.dll", "exit")
        self.assertIn("accelerated 7 calls", result.stderr)

    def test_high_integrity_is_named(self):
        self.use_layer(None)
        for command in "run", "doctor":
            result = self.clferry(command, "plugin_host", "libendings.dll", "exit")
            self.assertIn("the plugin has closed", result.stdout)
            self.assertRegex(result.stderr, "no process attached: .* high integrity.* ignores OPENCL_LAYERS")


# Cases of programs/semantics that need Linux, that Intel's driver fails by itself, and that only the strict one runs.
NOT_HERE = """
    event_describes_whole_transfer every_event_describes_its_transfer
    rectangle_and_image_events_describe_their_transfers
    failed_user_event_cancels_write failed_user_event_cancels_read image_1d_buffer image_keeps_its_released_buffer
    buffer_released_while_mapped forked_child_calls_exit fork_during_other_threads_transfer
    fork_handler_waits_for_other_threads_calls fork_handler_calls_opencl_in_the_child
    thread_calls_exit_during_a_transfer exit_while_other_thread_waits_at_a_gate atexit_handler_transfers_and_releases
    signals_do_not_disturb_a_transfer

    source_filled_behind_gate source_filled_by_other_queue refused_write_changes_nothing
    refused_read_and_rectangle_change_nothing invalid_wait_lists_are_refused objects_of_another_context_are_refused
    bad_pitches_are_refused sub_buffers_inherit_the_flags_that_were_given queue_outlives_the_context_handle

    new_buffer_reads_as_zeros_where_the_driver_zeroes all_memory_is_there_for_a_buffer_after_churn
    all_memory_is_there_for_an_image_after_churn all_memory_is_there_after_transfers released_memory_comes_back
    """.split()

# That driver says that every marker was queued at time 0, and `run` takes a transfer's times from one.
NOT_HERE += ["profiling_times_fit_between_neighbours"]

# After its native kernel the layer passes every call through.
LAST = "non_blocking_call_returns_behind_running_work"

# For each ending of plugin_host.c: the round trips of endings.c, and its last words.
ENDINGS = {"unload": (3, "closed\nloaded: plugin 0"), "exit": (3, "closed at exit"),
           "ExitProcess": (2, "closed at exit")}


class Run(LayerTest):
    def test_random_programs_give_the_same_bytes(self):
        bare = self.wine("random.exe", "1", "3")
        result = self.accelerate("random", "1", "3")
        self.assertIn("seed 3, thread 0", bare.stdout)
        self.assertEqual(result.stdout, bare.stdout)
        self.assertGreater(result.stats["accelerated_calls"], 20)
        self.assertGreater(result.stats["pinned_bytes"], 0)  # the staging ring
        self.assertEqual(result.stats["cached_bytes"], 0)
        self.assertIn(f"accelerated {result.stats['accelerated_calls']} calls", result.stderr)

    def test_programs_that_check_opencls_rules(self):
        cases = [case for case in self.wine("semantics.exe").stdout.split() if case not in NOT_HERE + [LAST]]
        stats = self.accelerate("semantics", *cases, LAST, CASE_KIB="1024").stats
        self.assertGreater(stats["accelerated_calls"], 500)
        self.assertGreater(stats["recycled_buffers"], 0)

    def test_children_are_counted_and_nothing_is_forced_by_default(self):
        host = "plugin_host libendings.dll exit"
        self.clferry("run", "--stats", "stats.json", "cmd", "/c", f"{host} & {host}")
        stats = self.read_json("stats.json")
        self.assertEqual((stats["processes"], stats["accelerated_calls"], stats["passed_calls"]), (2, 0, 12))

    def test_every_ending_with_the_loader_alone(self):
        self.use_layer(self.folder / "libclferry-run.dll")
        for ending, (round_trips, last_words) in ENDINGS.items():
            with self.subTest(ending):
                result = self.accelerate("plugin_host", "libendings.dll", ending)
                self.assertIn(f"the thread has ended\nthe plugin has {last_words}", result.stdout)
                self.assertEqual(result.stats["accelerated_bytes"], round_trips * 2 << 20)
                self.assertEqual(result.stats["passed_calls"], 0)
        # Without the command. The variable makes the loader do as older ones: clInitLayer, and no clDeinitLayer.
        for is_old in "0", "1":
            result = self.wine("plugin_host.exe", "libendings.dll", "ExitProcess", CLFERRY_FORCE="1",
                               CLFERRY_SUMMARY="1", OCL_ICD_FORCE_LEGACY_TERMINATION=is_old)
            self.assertIn("closed at exit", result.stdout)
            self.assertIn("clferry: accelerated 4 calls", result.stderr)


# Cases of programs/habits that need Linux; that Intel's driver fails, mostly since it refuses a released handle that
# something keeps alive; and one whose verdict depends on the cases that follow it.
NO_HABITS_HERE = """
    forks_and_execs frees_wrapped_memory_in_destructor

    launches_without_an_argument ignores_size_of_argument ignores_size_of_group ignores_failed_write
    halves_group_until_it_fits falls_back_to_other_kernel falls_back_to_host gives_up_after_failed_launch
    tries_both_sizes_of_argument probes_device asks_about_released_event_in_callback

    checks_that_refused_write_changed_nothing
    """.split()


class Doctor(LayerTest):
    check = findings.Findings.check

    def diagnose(self, processes, form, manner):
        (cases,) = processes
        result = self.examine("habits", *cases, CASE_FORM=form, CASE_MANNER=manner)
        self.assertTrue(result.report["devices"][0]["measured"])
        skipped = re.findall(r"^skipped: .* \((\w+)\)$", result.stdout, re.MULTILINE)
        return result.report, [case for case in cases if case not in skipped]

    def test_findings_are_at_their_lines_and_none_is_false(self):
        unseen = findings.cases_with("proven", "suspected", ids=["freed-in-flight", "host-overrun"])
        cases = [case for case in findings.SOCIABLE if case not in unseen + NO_HABITS_HERE]
        report = self.check([cases])
        self.assertGreater(len(report["findings"]), 15)
        self.assertIn("malloc and free are not seen", " ".join(report["notes"]))

    def test_every_output_and_a_saved_trace(self):
        result = self.examine("--html", "é日.html", "--timeline", "timeline.json", "--save", "é日.trace", "--fail-on",
                              "error", "habits", "reuses_source_too_early", status=1)
        self.assertRegex(result.stderr, r"(?s)host-changed-in-flight.*reuses_source_too_early \(flight_cases.c:\d")
        page = (self.folder / "é日.html").read_bytes()
        self.assertIn(b'"id":"host-changed-in-flight"', page)
        self.assertNotIn(b"\r", page)
        self.assertIn("WriteBuffer", {event["name"] for event in self.read_json("timeline.json")["traceEvents"]})
        loaded = self.examine("--load", "é日.trace")
        self.assertEqual(loaded.report, dict(result.report, command="habits"))

    def test_without_a_pdb_a_site_is_a_module_and_an_offset(self):
        (self.folder / "habits.pdb").unlink()
        # The program names the one in the build folder.
        program = self.folder / "habits.exe"
        program.write_bytes(program.read_bytes().replace(b"habits.pdb", b"absent.pdb"))
        self.assertRegex(self.examine("habits", "reuses_source_too_early").stderr, r"a function \(habits.exe\+0x\w+\)")

    def test_crashes(self):
        for case in "crashes_in_own_code", "crashes_in_a_call":
            with self.subTest(case):
                kind, unfinished, culprit = findings.ENDINGS[case]
                result = self.examine("habits", case, status=5)  # Linux sees the lowest byte
                end = result.report["abnormal_end"]
                last = end["last_calls"][-1]
                self.assertEqual((end["kind"], None if last["returned"] else last["call"]), (kind, unfinished))
                self.assertIn(culprit, end["culprit"])
                self.assertEqual(result.report["ending"], "was ended with status 0xC0000005 (Access violation)")
        self.assertIn("culprit", findings.marks_at(end["culprit_site"]))

    def test_a_full_trace_ends_the_recording_and_not_the_program(self):
        result = self.examine("--max-trace", "1M", "many_calls", "60000", "transfers")
        self.assertFalse(result.report["complete"])
        self.assertIn("at its limit of 1 MiB", " ".join(result.report["notes"]))

    def test_every_ending_with_the_loader_alone(self):
        self.use_layer(self.folder / "libclferry-record.dll")
        for ending, (_, last_words) in ENDINGS.items():
            with self.subTest(ending):
                result = self.examine("plugin_host", "libendings.dll", ending)
                self.assertIn(f"the thread has ended\nthe plugin has {last_words}", result.stdout)
                self.assertGreater(result.report["calls"], 10)
                self.assertIsNone(result.report["abnormal_end"])

    def test_the_trace_of_release_1_0(self):
        shutil.copy(TRACE, self.folder)
        report = self.examine("--load", TRACE.name).report
        self.assertLessEqual({"unordered-access", "round-trip", "buffer-churn", "host-changed-in-flight"},
                             {finding["id"] for finding in report["findings"]})
        self.assertTrue(report["complete"])
        self.assertEqual(Path(report["findings"][0]["sites"][0]["file"]).name, "habits.c")
        self.assertNotIn("Windows", " ".join(report["notes"]))
        self.assertIn("no trace", self.clferry("doctor", "--load", "plain.exe", status=1).stderr)
        self.assertIn("No such file", self.clferry("doctor", "--load", "none", status=1).stderr)


if __name__ == "__main__":
    unittest.main(verbosity=2)
