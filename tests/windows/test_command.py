"""The command and the DLL, under Wine. Usage: test_command.py BUILD-DIR OBJDUMP"""

import json
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

BUILD, OBJDUMP = Path(sys.argv[1]), sys.argv[2]
HEADER = Path(__file__).parents[2] / "include" / "clferry.h"


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


class Command(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="Zoë 日本 ", dir=Path.cwd())
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def clferry(self, *words, status=0, **variables):
        command = "wine", BUILD / "tests/windows/in_own_appdata.exe", "--", windows_path(BUILD / "clferry.exe"), *words
        result = subprocess.run(command, cwd=self.folder, env=dict(os.environ, **variables), stdin=subprocess.DEVNULL,
                                capture_output=True, encoding="utf-8")
        self.assertEqual(result.returncode, status, result.stderr)
        return result

    def devices(self, **variables):
        return json.loads(self.clferry("devices", "--json", **variables).stdout)["devices"]

    def test_devices(self):
        (device,) = self.devices()
        self.assertEqual((device["default"], device["probed"]), (True, False))
        text = self.clferry("devices").stdout
        self.assertIn(f"0: {device['name']} (default)", text)
        self.assertNotIn("\033", text)

    def test_no_driver_is_an_error(self):
        self.assertIn("OpenCL", self.clferry("devices", status=1, OCL_ICD_VENDORS=str(self.folder)).stderr)
        self.assertIn("no OpenCL library is installed",
                      self.clferry("devices", status=1, WINEDLLOVERRIDES="opencl=").stderr)

    def test_probe_saves_a_profile_and_a_page(self):
        page = self.folder / "é日.html"
        page.write_text("old")
        result = self.clferry("probe", "--max-size", "1M", "--json", "--html", page.name)
        (device,) = json.loads(result.stdout)["devices"]
        paths = {path["name"]: path for path in device["paths"]}
        self.assertTrue(paths["rw-pageable"]["samples"])
        self.assertNotIn("wrong data", result.stdout)
        (profile,) = (self.folder / "clferry").iterdir()
        self.assertIn(json.dumps(windows_path(profile), ensure_ascii=False), result.stdout)
        self.assertTrue(profile.read_bytes().startswith(b"clferry-profile 1\n"))
        self.assertTrue(self.devices()[0]["probed"])
        # The page's policy names its script by a digest, which a changed line ending would break.
        self.assertIn(b"<title>clferry ", page.read_bytes())
        self.assertNotIn(b"\r", page.read_bytes())
        self.assertEqual(sorted(self.folder.iterdir()), [self.folder / "clferry", page])

    def test_probe_refuses_an_output_before_it_works(self):
        program = self.folder / "app.exe"
        program.write_bytes(b"MZ")
        self.assertIn("it is a program", self.clferry("probe", "--html", "app.exe", status=1).stderr)
        self.assertIn('"é\\x.html": No such file', self.clferry("probe", "--html", "é\\x.html", status=1).stderr)
        self.assertEqual([(file, file.read_bytes()) for file in self.folder.iterdir()], [(program, b"MZ")])

    def test_bench_runs_and_checks_every_scenario(self):
        scenarios = re.search(r"Scenarios:\n(.*?)\n\n", self.clferry("bench", "--help").stdout, re.DOTALL)[1].split()
        report = json.loads(self.clferry("bench", "--quick", "--size", "64K", "--json").stdout)
        self.assertLessEqual({"write", "read"}, {row["scenario"] for row in report["results"]})
        self.assertEqual({row["scenario"] for row in report["results"] + report["skipped"]}, set(scenarios))

    def test_wrong_usage(self):
        self.assertIn('"日本" is no command', self.clferry("日本", status=2).stderr)
        self.assertIn("unknown option --none", self.clferry("probe", "--none", status=2).stderr)
        self.assertIn("--device needs a value", self.clferry("probe", "--device", status=2).stderr)


class Files(unittest.TestCase):
    @staticmethod
    def headers(name):
        return subprocess.run([OBJDUMP, "-p", BUILD / name], stdout=subprocess.PIPE, text=True, check=True).stdout

    def test_the_dll_exports_the_headers_functions_and_no_other(self):
        table = self.headers("clferry.dll").partition("[Ordinal/Name Pointer] Table")[2].partition("\n\n")[0]
        declared = re.findall(r"^FERRY_API [^(]*?(\w+)\(", HEADER.read_text(), re.MULTILINE)
        self.assertIn("ferry_open", declared)
        self.assertEqual(sorted(re.findall(r"(\w+)$", table, re.MULTILINE)), sorted(declared))

    def test_only_the_systems_dlls_are_needed(self):
        system = {"kernel32.dll", "ntdll.dll", "advapi32.dll", "bcrypt.dll", "msvcrt.dll",
                  "api-ms-win-core-synch-l1-2-0.dll"}
        for name, others in {"clferry.dll": {"opencl.dll"}, "clferry.exe": {"dbghelp.dll"}, "libclferry-run.dll": set(),
                             "libclferry-record.dll": set()}.items():
            needed = set(re.findall(r"dll name: (\S+)", self.headers(name).lower()))
            self.assertIn("kernel32.dll", needed)
            self.assertEqual(needed - system, others, name)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1] + sys.argv[3:], verbosity=2)
