"""How `clferry run` reaches a program, and stays out of its way. Usage: test_attach.py BUILD-DIR"""

import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import unittest
from pathlib import Path

from launching import BUILD, COMMAND, LaunchTest

HERE = BUILD / "tests" / "layer" / "preload"
CLIENT = HERE / "client_linked"
BYSTANDER = HERE / "libbystander.so"
LAYER = BUILD / "libclferry-run.so"
PRELOAD = BUILD / "libclferry-preload.so"
LOADERS = {"with layers": {}, "without layers": {"LD_LIBRARY_PATH": HERE / "layerless"}}


class Attaching(LaunchTest):
    def expect_trips(self, trips, *words, **variables):
        result = self.accelerate(*words, **variables)
        self.assertEqual((result.stats["accelerated_calls"], result.stats["passed_calls"]), (2 * trips, 0))
        self.assertEqual(result.stats["accelerated_bytes"], 2 * trips * 1200000)
        return result

    def exports(self, library):
        return set(self.execute("nm", "-D", "--defined-only", "--just-symbols", library).stdout.split())

    def test_linked_program(self):
        for name, loader in LOADERS.items():
            with self.subTest(name):
                result = self.expect_trips(1, CLIENT, **loader)
                self.assertEqual(result.stderr.splitlines()[-1], "clferry: accelerated 2 calls (2.3 MiB)")

    def test_library_opened_by_either_name_or_its_path(self):
        for name, loader in LOADERS.items():
            for library in "libOpenCL.so", "libOpenCL.so.1", HERE / "board" / "libboard.so":
                with self.subTest(name, library=library):
                    bare = self.execute(HERE / "client_loading", library, **loader)
                    result = self.expect_trips(2, HERE / "client_loading", library, **loader)
                    self.assertEqual(result.stdout, bare.stdout)

    def test_vendor_library_under_its_own_name(self):
        self.expect_trips(1, HERE / "client_board", LD_LIBRARY_PATH=HERE / "board")

    def test_vendor_library_as_a_loaders_driver(self):
        (self.folder / "board.icd").write_text(f"{HERE}/board/libboard.so\n")
        self.expect_trips(1, CLIENT, OCL_ICD_VENDORS=self.folder)

    def test_program_keeps_the_library_of_its_rpath(self):
        self.expect_trips(1, HERE / "client_rpath", OCL_ICD_VENDORS=self.folder)

    def test_python_module(self):
        script = f"import ctypes; exit(ctypes.CDLL('{HERE}/libclient_plugin.so').round_trip())"
        for name, loader in LOADERS.items():
            with self.subTest(name):
                self.expect_trips(1, sys.executable, "-c", script, **loader)

    def test_module_keeps_its_own_library_beside_another(self):
        script = f"""import ctypes
other = ctypes.CDLL('{HERE}/board/libboard.so')
other.clGetPlatformIDs(0, None, None), other.clFinish
exit(ctypes.CDLL('{HERE}/libclient_plugin.so').round_trip())"""
        self.expect_trips(1, sys.executable, "-c", script)

    def test_children_are_summed(self):
        script = f"'{CLIENT}' & LD_LIBRARY_PATH='{HERE}/layerless' '{CLIENT}'; wait; env -u LD_PRELOAD '{CLIENT}'"
        self.assertEqual(self.expect_trips(3, "sh", "-c", script).stats["processes"], 3)

    def test_users_layer_sees_the_programs_calls_in_children_too(self):
        result = self.expect_trips(2, CLIENT, f"'{CLIENT}'", OPENCL_LAYERS=BYSTANDER)
        self.assertEqual(result.stdout, "write 1200000\n" * 2)

    def test_users_preloaded_library_finds_the_next_one(self):
        result = self.accelerate(sys.executable, "-c", "import os; os.getppid()", LD_PRELOAD=BYSTANDER)
        self.assertRegex(result.stdout, r"next is in \S*/libc\.so")

    def test_module_opened_with_deepbind(self):
        script = f"""import ctypes, os
ctypes.CDLL('{HERE}/libclient_plugin.so', os.RTLD_DEEPBIND).round_trip()
exit(ctypes.CDLL('{shutil.copy(HERE / "libclient_plugin.so", self.folder)}').round_trip())"""
        for name, loader in LOADERS.items():
            with self.subTest(name):
                self.expect_trips(2, sys.executable, "-c", script, **loader)

    def test_every_kind_of_reference(self):
        for client in "bound", "fixed", "table":
            with self.subTest(client):
                self.expect_trips(1, HERE / f"client_{client}", LD_LIBRARY_PATH=f"{HERE}/layerless:{HERE}")

    def test_calls_from_a_constructor(self):
        early, loader = HERE / "libclient_early.so", LOADERS["without layers"]
        self.expect_trips(1, sys.executable, "-c", f"import ctypes; ctypes.CDLL('{early}')", **loader)
        self.expect_trips(1, "sh", "-c", f'LD_PRELOAD="$LD_PRELOAD:{early}" exec /bin/true', **loader)

    def test_program_built_for_gprof(self):
        self.expect_trips(2, HERE / "client_profiled", HERE / "board/libboard.so", GMON_OUT_PREFIX=self.folder / "gmon")
        self.assertEqual(len(list(self.folder.glob("gmon.*"))), 1)

    def test_forwarders_see_their_calls_and_the_layer_sees_them_once(self):
        for path in HERE, f"{HERE}/layerless:{HERE}":
            with self.subTest(path):
                result = self.expect_trips(1, HERE / "client_forwarded", LD_LIBRARY_PATH=path)
                self.assertEqual(result.stdout, "forwarded 2 transfers\n")

    def test_second_loader_in_either_order(self):
        bundled = shutil.copy(HERE / "layerless/libOpenCL.so.1", self.folder / "libOpenCL-bundled.so")
        Path(bundled).write_bytes(Path(bundled).read_bytes().replace(b"libOpenCL.so.1\0", b"libOpenCL-b.so\0"))
        for order in [bundled, "libOpenCL.so.1"], ["libOpenCL.so.1", bundled]:
            with self.subTest(order):
                self.expect_trips(4, HERE / "client_loading", *order)

    def test_library_that_is_unloaded_many_times_first(self):
        script = f"""import ctypes, _ctypes
for _ in range(20):
    _ctypes.dlclose(ctypes.CDLL('libOpenCL.so.1')._handle)
exit(ctypes.CDLL('{HERE}/libclient_plugin.so').round_trip())"""
        self.expect_trips(1, sys.executable, "-c", script, **LOADERS["without layers"])

    def test_without_preloading(self):
        words = COMMAND, "run", "--force", "--no-preload", CLIENT
        self.assertIn("accelerated 2 calls", self.execute(*words, 'test -z "$LD_PRELOAD"').stderr)
        self.assertIn("takes no layers", self.execute(*words, **LOADERS["without layers"]).stderr)

    def test_nested_runs(self):
        result = self.execute(COMMAND, "run", "-q", COMMAND, "run", "--force", CLIENT)
        self.assertEqual(result.stderr, "clferry: accelerated 2 calls (2.3 MiB)\n")

    def test_environment_alone(self):
        ways = [{"OPENCL_LAYERS": LAYER}, {"LD_PRELOAD": PRELOAD}, {"LD_PRELOAD": PRELOAD, **LOADERS["without layers"]}]
        for way in ways:
            with self.subTest(way):
                result = self.execute(CLIENT, CLFERRY_FORCE=" Yes", CLFERRY_SUMMARY="1", **way)
                self.assertEqual(result.stderr, "clferry: accelerated 2 calls (2.3 MiB)\n")
                self.assertEqual(self.execute(CLIENT, **way).stderr, "")

    def test_missing_layer_is_named(self):
        result = self.execute(shutil.copy(COMMAND, self.folder), "run", "true", status=1)
        self.assertIn("libclferry-run.so", result.stderr)

    def test_says_why_nothing_attached(self):
        self.assertIn("made no OpenCL call", self.accelerate("true").stderr)
        self.assertIn("statically linked", self.accelerate(HERE / "static_program").stderr)
        self.assertEqual(self.accelerate("env", "-i", CLIENT, status=None).stats["processes"], 0)

    def test_layer_exports_the_four_entry_points_alone(self):
        for layer in LAYER, BUILD / "libclferry-record.so":
            self.assertEqual(self.exports(layer),
                             {"clDeinitLayer", "clGetLayerInfo", "clInitLayer", "clInitLayerWithProperties"})

    def test_preloaded_library_exports_no_function_of_opencl_or_libc(self):
        self.assertEqual(self.exports(PRELOAD),
                         {"__gmon_start__", "__asan_default_options", "fy_preload_observe_frees",
                          "fy_preload_heap_room"})


class Passing(LaunchTest):
    def start(self, script, **options):
        words = [COMMAND, "run", "-q", "sh", "-c", script]
        child = subprocess.Popen(words, stdout=subprocess.PIPE, text=True, **options)
        self.addCleanup(child.stdout.close)
        self.addCleanup(child.kill)
        return child

    def test_streams_arguments_and_status(self):
        script = 'cat; printf "%s|" "$@"; echo complaint >&2; exit 7'
        result = self.execute(COMMAND, "run", "-q", "sh", "-c", script, "sh", "--force", "a b", stdin="in", status=7)
        self.assertEqual((result.stdout, result.stderr), ("in--force|a b|", "complaint\n"))

    def test_death_by_signal_still_gives_statistics(self):
        result = self.accelerate(CLIENT, "kill -KILL $PPID", status=-signal.SIGKILL)
        self.assertEqual(result.stats["accelerated_calls"], 2)

    def test_signals_reach_the_program(self):
        for name in "TERM", "INT", "HUP", "USR1":
            child = self.start(f"trap 'exit 9' {name}; echo ready; while :; do sleep 0.05; done")
            child.stdout.readline()
            child.send_signal(getattr(signal, f"SIG{name}"))
            self.assertEqual(child.wait(20), 9)

    def test_killing_the_command_kills_the_program(self):
        child = self.start("echo ready; exec sleep 100", env={**os.environ, "TMPDIR": str(self.folder)})
        child.stdout.readline()
        child.kill()
        self.assertEqual(child.communicate(timeout=20)[0], "")

    def test_closed_output_is_seen_at_once(self):
        child = self.start("exec >&-; read line", stdin=subprocess.PIPE)
        self.assertEqual(child.stdout.read(), "")
        child.stdin.close()
        self.assertEqual(child.wait(20), 1)

    def test_interrupt_arrives_once(self):
        script = """import os, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
if sys.argv[1] == "own group":
    os.setpgid(0, 0)
os.write(1, b"ready")
signal.sigwait([signal.SIGINT])
sys.exit(6 if signal.sigtimedwait([signal.SIGINT], 0.2) else 5)"""
        for way in "terminal", "own group", "group":
            pid, terminal = pty.fork()
            if pid == 0:
                os.execv(COMMAND, [COMMAND, "run", "-q", sys.executable, "-c", script, way])
            os.read(terminal, 100)
            os.killpg(pid, signal.SIGINT) if way == "group" else os.write(terminal, b"\x03")
            self.assertEqual(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), 5, way)
            os.close(terminal)

    def test_closed_streams_stay_closed_and_out_of_the_statistics(self):
        stats = self.folder / "stats"
        self.execute("sh", "-c", f"'{COMMAND}' run --stats '{stats}' test ! -e /dev/fd/1 <&- >&- 2>&-")
        self.assertEqual(json.loads(stats.read_text())["processes"], 0)

    def test_leaves_no_file_behind(self):
        self.execute(COMMAND, "run", CLIENT, TMPDIR=self.folder)
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_refusals_name_the_cause_and_start_nothing(self):
        mark = self.folder / "ran"
        for words, variables, status, cause in [
            ([], {}, 2, "no program"),
            (["--stats"], {}, 2, "needs a value"),
            (["--stats", "--", "touch", mark], {}, 2, "before -- needs a value"),
            (["no-such-program"], {}, 127, "No such file"),
            ([self.folder], {}, 126, "Permission denied"),
            (["--stats", self.folder / "no/stats", "touch", mark], {}, 1, "cannot write"),
            (["touch", mark], {"CLFERRY_THREADS": "many"}, 1, "CLFERRY_THREADS"),
        ]:
            with self.subTest(cause):
                result = self.execute(COMMAND, "run", *words, status=status, **variables)
                self.assertIn(cause, result.stderr)
                self.assertEqual(len(result.stderr.splitlines()), 1)
                self.assertFalse(mark.exists())


if __name__ == "__main__":
    unittest.main()
