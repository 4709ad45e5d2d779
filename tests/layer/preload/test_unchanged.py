"""Programs that must behave under `run` and `doctor` as they do bare. Usage: test_unchanged.py BUILD-DIR"""

import sys
import unittest

from launching import BUILD, COMMAND, LaunchTest

HERE = BUILD / "tests" / "layer" / "preload"
LIBRARY_PATHS = {"with layers": HERE, "without layers": f"{HERE}/layerless:{HERE}"}


class Unchanged(LaunchTest):
    def expect_same(self, *words, **variables):
        """Returns what the program prints."""
        for loader, path in LIBRARY_PATHS.items():
            bare = self.execute(*words, LD_LIBRARY_PATH=path, **variables).stdout
            for command in ["run", "--force"], ["doctor"]:
                with self.subTest(loader, command=command):
                    result = self.execute(COMMAND, *command, "--", *words, LD_LIBRARY_PATH=path, **variables)
                    self.assertEqual(result.stdout, bare)
        return bare

    def test_library_with_pointers_and_functions_named_like_opencls(self):
        for mode in "RTLD_LOCAL", "RTLD_GLOBAL":
            script = f"import ctypes; exit(ctypes.CDLL('libown_names.so', ctypes.{mode}).use_own_names())"
            self.expect_same(sys.executable, "-c", script)

    def test_weak_symbols_lookups_and_dlerror(self):
        printed = self.expect_same(HERE / "lookups", "libOpenCL.so.1")
        for line in "weak: absent", "default: absent", "default: found", "closed: absent", "libmissing.so: cannot open":
            self.assertIn(line, printed)

    def test_loader_with_layers_is_left_as_it_is(self):
        script = """import ctypes
names = (ctypes.c_char_p * 4)()
ctypes.CDLL(None).dladdr(ctypes.CDLL("libOpenCL.so.1").clFinish, names)
print(names[2])"""
        self.assertEqual(self.accelerate(sys.executable, "-c", script).stdout, "b'clFinish'\n")

    def test_own_allocator(self):
        self.expect_same(HERE / "client_allocating")

    def test_doctor_sees_a_free_in_a_program_a_module_or_another_allocator(self):
        module = "import ctypes, os; ctypes.CDLL('libfrees_early_plugin.so', {}).free_early()"
        ways = [
            ([HERE / "frees_early"], {}),
            ([HERE / "frees_early"], {"LD_PRELOAD": HERE / "liballocator.so"}),
            ([sys.executable, "-c", module.format("os.RTLD_LOCAL")], {}),
            ([sys.executable, "-c", module.format("os.RTLD_DEEPBIND")], {}),
        ]
        for loader, path in LIBRARY_PATHS.items():
            for words, variables in ways:
                with self.subTest(loader, words=words, **variables):
                    report = self.examine("--", *words, LD_LIBRARY_PATH=path, **variables).report
                    sites = {found["id"]: found["sites"][0]["function"] for found in report["findings"]}
                    self.assertEqual(sites.get("freed-in-flight"), "free_early")


if __name__ == "__main__":
    unittest.main()
