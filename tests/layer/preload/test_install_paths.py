"""Installs that the dynamic linker cannot name, or a child cannot load. Usage: test_install_paths.py BUILD-DIR CLASS"""

import os
import sys
import unittest
from pathlib import Path

from launching import BUILD, COMMAND, LaunchTest

HERE = BUILD / "tests" / "layer" / "preload"
CLIENT = HERE / "client_linked"
WRAPPER = "env", f"LD_LIBRARY_PATH={HERE}/layerless"
CLOSING_LINE = "clferry: accelerated 2 calls (2.3 MiB)\n"


class Installed(LaunchTest):
    def install(self, name):
        self.execute("cmake", "--install", BUILD, "--prefix", self.folder / "installed")
        return (self.folder / "installed").rename(self.folder / name) / "bin/clferry"

    def expect_attached(self, command, *words, before=(), **variables):
        result = self.execute(*before, command, "run", "--force", "--", *words, **variables)
        self.assertEqual(result.stderr, CLOSING_LINE)
        result = self.execute(*before, command, "doctor", "--", *words, **variables)
        self.assertRegex(result.stderr, r"(?s)\Aclferry doctor: .*\s[1-9]\d*\sOpenCL\scalls")


class Paths(Installed):
    def test_special_characters(self):
        closing_descriptors = sys.executable, "-c", "import subprocess, sys; exit(subprocess.call(sys.argv[1:]))"
        for name in "my tools", "tools:2", "$LIB":
            command = self.install(name)
            for wrapper in (), WRAPPER, (*closing_descriptors, *WRAPPER):
                with self.subTest(name, wrapper=wrapper):
                    self.expect_attached(command, *wrapper, CLIENT)

    def test_without_a_temporary_folder(self):
        self.expect_attached(self.install("my tools"), *WRAPPER, CLIENT, TMPDIR=self.folder / "missing")

    def test_process_that_outlives_the_command(self):
        printed = self.execute(self.install("my tools"), "run", "-q", "printenv", "LD_PRELOAD").stdout
        self.assertEqual(self.execute("true", LD_PRELOAD=printed.strip()).stderr, "")

    def test_run_inside_another_installs_doctor(self):
        words = self.install("my tools"), "run", "--force", "--", *WRAPPER, CLIENT
        self.assertIn(CLOSING_LINE, self.execute(COMMAND, "doctor", "--", *words).stderr)


class OtherUser(Installed):
    def test_private_install_serves_a_child_that_drops_privileges(self):
        self.addCleanup(os.umask, os.umask(0o077))
        command = self.install("private")
        for name in "run", "doctor":
            words = "setpriv", "--reuid", 65534, "--regid", 65534, "--clear-groups", "cat", "/proc/self/maps"
            result = self.execute(command, name, "--", *words)
            self.assertIn("libclferry-preload.so", result.stdout)
            self.assertNotIn("ld.so", result.stderr)


class ReadOnly(Installed):
    def in_namespace(self, script):
        return "unshare", "--map-root-user", "--mount", "sh", "-ec", f'{script}; exec "$@"', "sh"

    def test_nothing_to_write_to(self):
        lock = "for folder in /tmp /var/tmp; do mount --rbind $folder $folder; mount -o remount,bind,ro $folder; done"
        program = HERE / "client_loading", HERE / "libminimal.so"
        result = self.execute(*self.in_namespace(lock), self.install("my: tools"), "run", "--force", "--", *program)
        self.assertRegex(result.stderr, r"\Aclferry: accelerated 4 calls")

    def test_folder_that_others_can_write_is_not_used(self):
        lay = "mkdir -p /tmp/clferry-libraries-0; mount -t tmpfs -o mode=777 none /tmp/clferry-libraries-0"
        result = self.execute(*self.in_namespace(lay), self.install("my tools"), "run", "-q", "printenv", "LD_PRELOAD")
        self.assertRegex(result.stdout, r"\A/(var/tmp|proc)/")


class OtherWordSize(Installed):
    def test_32_bit_child_prints_no_warning(self):
        program = self.folder / "empty32"
        self.execute("cc", "-m32", "-nostdlib", "-pie", "-fPIE", "-Wl,-e,begin",
                     Path(__file__).with_name("empty32.c"), "-o", program)
        for command in COMMAND, self.install("plain"), self.install("my tools"):
            self.assertEqual(self.execute(command, "run", "-q", program).stderr, "")


if __name__ == "__main__":
    unittest.main()
