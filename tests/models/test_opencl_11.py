"""The library and the commands on OpenCL 1.1, where the strict driver reports any later call as a violation.
Usage: test_opencl_11.py BUILD-DIR"""

import json
import os
import re
import unittest

from launching import BUILD, COMMAND, LaunchTest

OLD_LOADER = {"LD_LIBRARY_PATH": BUILD / "tests/models/old_loader"}
RANDOM = BUILD / "tests/programs/random_program", 1, 6


class OpenCl11(LaunchTest):
    def for_each_loader(self, check):
        for variables in {}, OLD_LOADER:
            with self.subTest(**variables):
                check(**variables)

    def test_nothing_needs_a_later_symbol_to_load(self):
        for path in COMMAND, *BUILD.glob("libclferry*.so"):
            versions = set(re.findall(r"OPENCL_[\d.]+", self.execute("objdump", "-T", path).stdout))
            self.assertLessEqual(versions, {"OPENCL_1.0", "OPENCL_1.1"}, path)
        self.execute(BUILD / "examples/legacy_call", LD_BIND_NOW=1, **OLD_LOADER)

    def test_a_newer_device_behind_the_old_loader(self):
        self.execute(BUILD / "examples/image_pipeline", STRICT_MODEL="discrete", **OLD_LOADER)

    def test_probe_and_bench(self):
        def check(**variables):
            self.assertNotIn("not usable", self.execute(COMMAND, "devices", **variables).stdout)
            report = self.execute(COMMAND, "probe", "--max-size", "1M", "--no-save", "--json", **variables).stdout
            self.assertNotIn("INVALIDATE", report)
            rows = json.loads(self.execute(COMMAND, "bench", "--quick", "--size", "64K", "--json", **variables).stdout)
            self.assertIn("pipeline", {row["scenario"] for row in rows["results"]})

        check(**OLD_LOADER if "board" in os.environ["STRICT_MODEL"] else {})

    def test_run(self):
        def check(**variables):
            result = self.accelerate(*RANDOM, **variables)
            self.assertEqual(result.stdout.splitlines(), self.execute(*RANDOM, **variables).stdout.splitlines())
            self.assertGreater(result.stats["accelerated_calls"], 10)

        self.for_each_loader(check)

    def test_doctor(self):
        def check(**variables):
            report = self.examine(*RANDOM, RANDOM_WITHOUT="make_invalid_call", **variables).report
            self.assertGreater(report["calls"], 500)
            self.assertTrue(report["devices"][0]["measured"])
            self.assertEqual([finding["id"] for finding in report["findings"] if finding["severity"] == "error"], [])
            self.assertNotIn("map-without-invalidate", [finding["id"] for finding in report["findings"]])

        self.for_each_loader(check)

    def test_the_model_refuses_later_calls(self):
        result = self.execute(BUILD / "tests/programs/semantics", "image_3d", status=None, violations=None)
        self.assertIn("a call is newer than OpenCL 1.1", result.stderr)


unittest.main()
