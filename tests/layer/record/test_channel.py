"""Results reach the command from anywhere, within a bound. Usage: test_channel.py BUILD-DIR [CLASS...]"""

import json
import os
import select
import shutil
import socket
import subprocess
import sys
import unittest
from pathlib import Path

from launching import BUILD, COMMAND, LaunchTest

GUEST = BUILD / "tests" / "layer" / "record" / "guest"
MANY = 300000
NOBODY = "setpriv", "--reuid", 65534, "--regid", 65534, "--clear-groups"


class ChannelTest(LaunchTest):
    def expect_results(self, *words, before=(), command=COMMAND, status=0, **variables):
        """Both commands see one process."""
        path = self.folder / "results"
        for start in ["run", "--stats"], ["doctor", "--json"]:
            with self.subTest(start[0], words=words, **variables):
                self.execute(*before, command, *start, path, "--", *words, status=status, **variables)
                results = json.loads(path.read_text())
                path.unlink()
                self.assertEqual((results["processes"], results.get("complete", True)), (1, True))

    def expect_all_calls(self, result, processes=1):
        self.assertEqual((result.report["complete"], result.report["processes"]), (True, processes))
        self.assertEqual(result.report["calls"] // MANY, processes)

    def start(self, *words):
        child = subprocess.Popen([COMMAND, *words], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        for cleanup in child.wait, child.stdout.close, child.stdin.close:
            self.addCleanup(cleanup)
        return child


class Anywhere(ChannelTest):
    def test_no_temporary_folder(self):
        for folder in self.folder / "missing", "/proc":
            self.expect_results("sh", "-c", f"'{GUEST}' few_calls; exit 7", status=7, TMPDIR=folder)

    def test_program_cleans_the_temporary_folder(self):
        (self.folder / "tmp").mkdir()
        script = f"'{GUEST}' few_calls; rm -rf \"$TMPDIR\"; mkdir \"$TMPDIR\""
        self.expect_results("sh", "-c", script, TMPDIR=self.folder / "tmp")

    def test_child_without_inherited_descriptors(self):
        self.expect_results(sys.executable, "-c", f"import subprocess; subprocess.run(['{GUEST}', 'few_calls'])")

    def test_program_gets_no_descriptor(self):
        words = "ls", "/proc/self/fd"
        self.assertEqual(self.examine(*words).stdout, self.execute(*words).stdout)
        self.assertEqual(self.accelerate(*words).stdout, self.execute(*words).stdout)

    def test_program_that_can_open_nothing_any_more(self):
        self.expect_all_calls(self.examine(GUEST, "many_calls_in_a_sandbox"))

    def test_fork_gets_a_log_of_its_own(self):
        self.expect_all_calls(self.examine(GUEST, "many_calls_beside_a_fork"), processes=2)

    def test_child_outlives_the_command(self):
        fifo = self.folder / "fifo"
        os.mkfifo(fifo)
        script = f"""exec 3<&0
({{ '{GUEST}' many_calls_later <&3; '{GUEST}' few_calls; echo $?; }} | {{ read a; echo >'{fifo}'; cat; }}) &
read a <'{fifo}'"""
        for command in "run", "doctor":
            child = self.start(command, "sh", "-c", script)
            self.assertEqual(child.wait(100), 0)
            child.stdin.close()
            self.assertEqual(child.stdout.read(), "done\n0\n")

    def test_memory_goes_only_to_who_has_the_password(self):
        child = self.start("doctor", "sh", "-c", 'echo "$CLFERRY_LOGS"; cat')
        name, password, _ = (int(part, 16) for part in child.stdout.readline().split("-"))
        for guess, granted in (password ^ 1, 0), (password, 1):
            ours, theirs = socket.socketpair()
            with ours, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
                with theirs:
                    sender.connect(f"\0clferry-{name:016x}".ljust(108, "\0"))
                    socket.send_fds(sender, [guess.to_bytes(8, sys.byteorder)], [theirs.fileno()])
                descriptors = socket.recv_fds(ours, 8, 1)[1]
            self.assertEqual(len(descriptors), granted)
            list(map(os.close, descriptors))

    def test_layer_refuses_memory_without_the_proof(self):
        script = f"CLFERRY_LOGS=${{CLFERRY_LOGS%-*}}-1 '{GUEST}' few_calls"
        self.assertEqual(self.examine("sh", "-c", script).report["processes"], 0)

    def test_killed_command_leaves_nothing(self):
        child = self.start("doctor", "sh", "-c", 'echo "$CLFERRY_LOGS"; exec cat')
        path = Path(f"/dev/shm/clferry-{int(child.stdout.readline().split('-')[0], 16):016x}")
        children = Path(f"/proc/{child.pid}/task/{child.pid}/children")
        server = os.pidfd_open(int(children.read_text().split()[0]))
        self.addCleanup(os.close, server)
        self.assertTrue(path.exists())
        child.kill()
        select.select([server], [], [], 60)
        self.assertFalse(path.exists())

    def test_fail_on_does_not_pass_what_it_has_not_seen(self):
        result = self.examine("--save", self.folder / "trace", "--fail-on", "error", "true", status=1)
        self.assertIn("nothing was checked", result.stderr)
        self.examine("--fail-on", "error", "--load", self.folder / "trace", status=1)


class Bounds(ChannelTest):
    def test_recording_stops_at_its_limit_and_the_program_goes_on(self):
        trace = self.folder / "trace"
        result = self.examine("--max-trace", "1M", "--save", trace, GUEST, "many_calls")
        self.assertRegex(result.report["notes"][0], r"Recording stopped early, after \d.*s, at its limit of 1 MiB")
        self.assertFalse(result.report["complete"])
        self.assertAlmostEqual(trace.stat().st_size, 1 << 20, delta=1 << 17)
        self.assertEqual(self.examine("--load", trace).report["notes"], result.report["notes"])

    def test_process_that_finds_no_room_is_not_passed_over_in_silence(self):
        idle = f"for i in $(seq 5); do '{GUEST}' few_calls; done"
        script = f"ulimit -f {(os.sysconf('SC_PAGESIZE') + 65536) // 1024}; exec \"$@\""
        result = self.execute("bash", "-c", script, "-", COMMAND, "doctor", "sh", "-c", idle)
        self.assertIn("Recording stopped early", result.stderr)

    def test_limit_on_file_size_ends_the_recording_not_the_program(self):
        result = self.execute("bash", "-c", 'ulimit -f 2048; exec "$@"', "-", COMMAND, "doctor", GUEST, "many_calls")
        self.assertRegex(result.stderr, r"Recording stopped early.*\slimit\sof\s2\sMiB")

    def test_program_runs_where_no_byte_may_be_written(self):
        for command in "run", "doctor":
            words = "bash", "-c", 'ulimit -f 0; exec "$@"', "-", COMMAND, command
            self.assertIn("ulimit -f", self.execute(*words, "sh", "-c", "exit 7", status=7).stderr)
            self.execute(*words, "true")
        self.execute(*words, "--fail-on", "error", "true", status=1)

    def test_bad_limits_are_refused(self):
        for size in "0", "512K", "5G", "much":
            self.execute(COMMAND, "doctor", "--max-trace", size, "true", status=2)


class Namespaces(ChannelTest):
    def inside(self, script):
        return "unshare", "-rm", "sh", "-ec", f'{script}; exec "$@"', "-"

    def test_full_temporary_folders(self):
        (self.folder / "tmp").mkdir()
        script = 'for f in "$TMPDIR" /dev/shm; do mount -t tmpfs -o size=4k,nr_inodes=1 none "$f"; done'
        self.expect_results(GUEST, "many_calls", before=self.inside(script), TMPDIR=self.folder / "tmp")

    def test_child_in_other_namespaces(self):
        self.expect_results("unshare", "-rn", GUEST, "few_calls")

    def test_default_limit_follows_the_cgroup(self):
        script = """mount -t tmpfs none /sys/fs/cgroup; cd /sys/fs/cgroup; mkdir memory
echo 20000000 | tee memory.max >memory/memory.limit_in_bytes"""
        result = self.execute(*self.inside(script), COMMAND, "doctor", GUEST, "many_calls")
        self.assertRegex(result.stderr, r"limit\sof\s2\sMiB")

    def test_full_disk_keeps_the_old_trace_and_the_report_arrives(self):
        script = """mount -t tmpfs -o size=1m none "$1"; cd "$1"; echo old >trace
"$2" doctor --save trace --json report "$3" many_calls || echo $?; cat trace; ls -A; grep -c calls report"""
        result = self.execute("unshare", "-rm", "sh", "-ec", script, "-", self.folder, COMMAND, GUEST)
        self.assertEqual(result.stdout.split()[:4], ["1", "old", "report", "trace"])
        self.assertIn("No space left", result.stderr)

    def test_folder_of_the_output_becomes_another_file_system(self):
        script = 'cd "$1"; mkdir out; "$2" run -q --stats out/stats mount -t tmpfs none out; ls -A out; cat out/stats'
        result = self.execute("unshare", "-rm", "sh", "-ec", script, "-", self.folder, COMMAND)
        names, _, text = result.stdout.partition("\n")
        self.assertEqual((names, json.loads(text)["processes"]), ("stats", 0))

    def test_output_that_is_a_mount_point(self):
        for name in "outside", "inside":
            (self.folder / name).write_text("old" * 1000)
        script = f"cd '{self.folder}'; mount --bind outside inside"
        self.execute(*self.inside(script), COMMAND, "run", "--stats", "inside", "true")
        self.assertEqual(json.loads((self.folder / "outside").read_text())["processes"], 0)
        self.assertEqual(sorted(os.listdir(self.folder)), ["inside", "outside"])


class OtherUser(ChannelTest):
    def setUp(self):
        super().setUp()
        for file in COMMAND, GUEST, *BUILD.glob("libclferry-*.so"):
            shutil.copy(file, self.folder)
        shutil.copytree(os.environ["OCL_ICD_VENDORS"], self.folder / "vendors")
        self.folder.chmod(0o777)
        self.variables = {"OCL_ICD_VENDORS": self.folder / "vendors", "POCL_CACHE_DIR": self.folder / "cache"}

    def test_program_started_as_another_user(self):
        (self.folder / "cache").mkdir()
        (self.folder / "cache").chmod(0o777)
        self.expect_results(*NOBODY, self.folder / "guest", "few_calls", command=self.folder / "clferry",
                            **self.variables)

    def test_program_that_changes_its_user_and_root_midway(self):
        self.expect_all_calls(self.examine(GUEST, "many_calls_as_nobody"))

    def test_own_file_in_a_folder_of_roots(self):
        path = self.folder / "stats"
        path.write_text("old")
        words = *NOBODY, self.folder / "clferry", "run", "--stats", path, "true"
        self.assertIn("Permission denied", self.execute(*words, status=1).stderr)
        os.chown(path, 65534, 65534)
        self.folder.chmod(0o755)
        self.execute(*words)
        self.assertEqual(json.loads(path.read_text())["processes"], 0)
        self.execute(*words[len(NOBODY):])
        self.assertEqual(path.stat().st_uid, 65534)


if __name__ == "__main__":
    unittest.main()
