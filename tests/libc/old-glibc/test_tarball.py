"""The portable tarball, with glibc 2.17 and with the host's. Usage: test_tarball.py BUILD-DIR"""

import json
import shutil
import unittest
from pathlib import Path

from launching import BUILD, COMMAND, LaunchTest
from symbols import binaries_in, unmet_needs

SHIPPED = BUILD / "shipped"


class Tarball(LaunchTest):
    def test_nothing_newer_is_needed(self):
        names = {path.name for path in binaries_in(SHIPPED)}
        self.assertLessEqual({"clferry", "libclferry.so", "libclferry-preload.so", "libclferry-run.so",
                              "libclferry-record.so", "libclferry-attach.so", "libdw.so.1"}, names)
        self.assertEqual(unmet_needs(SHIPPED), [])

    def test_the_check_refuses_a_program_of_the_host(self):
        shutil.copy(shutil.which("env"), self.folder)
        self.assertRegex(" ".join(unmet_needs(self.folder)), r"env needs GLIBC_2\.[23]\d")

    def test_bundled_libraries_have_their_licences(self):
        licences = SHIPPED / "share/doc/clferry/bundled"
        self.assertEqual({path.parent.name.split("-")[0] for path in licences.glob("*/*")},
                         {"jansson", "elfutils", "bzip2", "liblzma", "libzlib", "zstd", "xxhash"})

    def test_command_and_programs_load_the_old_library(self):
        for program in COMMAND, BUILD / "old_app", BUILD / "test_transfer":
            loaded = self.execute(program, LD_TRACE_LOADED_OBJECTS=1).stdout
            libc = next(line.split()[2] for line in loaded.splitlines() if "libc.so.6 =>" in line)
            self.assertEqual(Path(libc).resolve().name, "libc-2.17.so")
            self.assertIn("/ld-2.17.so", loaded)

    def test_probe_saves_a_profile(self):
        profile = self.folder / "profile"
        probe = self.execute(COMMAND, "probe", "--max-size", "1M", "--json", CLFERRY_PROFILE=profile)
        self.assertTrue(json.loads(probe.stdout)["devices"][0]["best_path"])
        self.assertIn("probed yes", profile.read_text())

    def test_run_through_the_loader(self):
        self.assertGreater(self.accelerate(BUILD / "old_app").stats["accelerated_calls"], 0)

    def test_run_through_the_preloaded_library(self):
        self.assertEqual(self.accelerate(BUILD / "linked").stats["accelerated_calls"], 2)
        self.assertEqual(self.accelerate(BUILD / "loading", BUILD / "libminimal.so").stats["accelerated_calls"], 4)

    def test_doctor_finds_waste(self):
        report = self.examine("--no-hash", "--", BUILD / "old_app").report
        self.assertTrue(report["complete"])
        self.assertIn("buffer-churn", [finding["id"] for finding in report["findings"]])

    def test_doctor_places_a_mistake(self):
        findings = self.examine("--", BUILD / "frees_early").report["findings"]
        (finding,) = [found for found in findings if found["id"] == "freed-in-flight"]
        self.assertEqual(finding["sites"][0]["function"], "free_early")

    def test_on_the_hosts_glibc(self):
        tests = Path(__file__).resolve().parents[2]
        driver = [tests / "cross/board" / name for name in ("driver.c", "refusals.c")]
        flags = "-D_GNU_SOURCE", "-DCL_USE_DEPRECATED_OPENCL_1_2_APIS", f"-I{SHIPPED}/include", f"-I{tests.parent}/src"
        opencl, client, library = (self.folder / name for name in ("libOpenCL.so", "client", "library"))
        self.execute("cc", *flags, "-shared", "-fPIC", *driver, "-o", opencl)
        self.execute("cc", *flags, tests / "layer/preload/client.c", opencl, "-o", client)
        self.assertEqual(self.accelerate(client, command=SHIPPED / "bin/clferry").stats["accelerated_calls"], 2)
        self.execute("cc", *flags, tests / "libc/library.c", SHIPPED / "lib/libclferry.a", opencl, "-o", library)
        self.execute(library, "on_the_default_stack")


if __name__ == "__main__":
    unittest.main()
