"""A newcomer's first steps from each package, as docs/install.md gives them. Usage: test_packages.py BUILD-DIR"""

import gzip
import json
import os
import shutil
import unittest
from pathlib import Path

from launching import BUILD, COMMAND, LaunchTest

SOURCE = Path(__file__).resolve().parents[2]
OLD_APP = BUILD / "examples" / "old_app"


class Packages(LaunchTest):
    def setUp(self):
        super().setUp()
        self.addCleanup(os.umask, os.umask(0o077))
        self.version = self.execute(COMMAND, "--version").stdout.split()[1]

    def package(self, generator, pattern):
        self.execute("cpack", "--config", BUILD / "CPackConfig.cmake", "-G", generator, "-B", self.folder)
        [package] = self.folder.glob(pattern)
        return package

    def expect_working_command(self, command):
        probe = self.execute(command, "probe", "--max-size", "1M", "--no-save", "--json")
        self.assertTrue(json.loads(probe.stdout)["devices"][0]["best_path"])
        result = self.accelerate(OLD_APP, command=command)
        self.assertRegex(result.stderr, r"accelerated [1-9]\d* calls")

    def expect_working_tree(self, prefix):
        self.expect_working_command(prefix / "bin/clferry")
        self.assertIn(f"clferry {self.version}".encode(),
                      gzip.decompress((prefix / "share/man/man1/clferry.1.gz").read_bytes()))
        self.assertTrue((prefix / "share/bash-completion/completions/clferry").is_file())
        self.assertTrue((prefix / "share/doc/clferry/docs/guide.md").is_file())
        for binary in [prefix / "bin/clferry", *prefix.rglob("libclferry*")]:
            self.assertNotIn(b".debug_info", binary.read_bytes(), binary)

        examples, built = prefix / "share/doc/clferry/examples", self.folder / "built"
        self.execute("cmake", "-S", examples, "-B", built, PATH=f"{prefix}/bin:{os.environ['PATH']}")
        self.assertIn(f"clferry_DIR:PATH={prefix}/", (built / "CMakeCache.txt").read_text())
        self.execute("cmake", "--build", built, "--target", "round_trip")
        self.assertIn(" 0 wrong values", self.execute(built / "round_trip").stdout)

        [description] = prefix.rglob("clferry.pc")
        flags = self.execute("pkg-config", "--cflags", "--libs", "clferry", PKG_CONFIG_PATH=description.parent).stdout
        self.execute("xargs", "cc", examples / "round_trip.c", "-o", built / "by_hand", stdin=flags)

    def test_tarball_in_a_path_with_a_space(self):
        prefix = self.folder / "my tools"
        prefix.mkdir()
        tarball = self.package("TGZ", f"clferry-{self.version}-*.tar.gz")
        self.execute("tar", "-xf", tarball, "-C", prefix, "--strip-components=1")
        self.expect_working_tree(prefix)

        report = self.folder / "report.json"
        self.execute(prefix / "bin/clferry", "doctor", "--no-hash", "--json", report, "--", OLD_APP)
        self.assertIn("buffer-churn", [finding["id"] for finding in json.loads(report.read_text())["findings"]])

    @unittest.skipUnless(Path("/etc/debian_version").exists(), "only Debian and its kin get a .deb")
    def test_deb(self):
        deb = self.package("DEB", f"clferry_{self.version}_*.deb")
        root = self.folder / "root"
        self.execute("dpkg-deb", "--raw-extract", deb, root)
        self.assertEqual({line[:10] for line in self.execute("dpkg-deb", "--contents", deb).stdout.splitlines()},
                         {"drwxr-xr-x", "-rwxr-xr-x", "-rw-r--r--", "lrwxrwxrwx"})
        depends = self.execute("dpkg-deb", "--field", deb, "Depends").stdout
        for package in "libc6", "libdw1", "libjansson4", "libopencl1", "opencl-dev":
            self.assertIn(package, depends)
        self.assertEqual((root / "DEBIAN/triggers").read_text(), "activate-noawait ldconfig\n")

        multiarch = self.execute("dpkg-architecture", "-qDEB_HOST_MULTIARCH").stdout.strip()
        soname = "libclferry.so." + self.version.split(".")[0]
        self.assertEqual(list(root.rglob(soname)), [root / "usr/lib" / multiarch / soname])
        self.expect_working_tree(root / "usr")

        (root / "lib").symlink_to("usr/lib")
        self.execute("cmake", self.folder / "built", f"-Dclferry_DIR={root}/lib/{multiarch}/cmake/clferry")

    def test_fetch_content(self):
        # A repository of the files as they are now, since the source may be no clone, or have changes.
        repository, project, built = self.folder / "clferry", self.folder / "project", self.folder / "built"
        for part in "cmake", "include", "src":
            shutil.copytree(SOURCE / part, repository / part)
        shutil.copy(SOURCE / "CMakeLists.txt", repository)
        for words in ["init", "-b", "main"], ["add", "."], ["commit", "-m", "All"]:
            self.execute("git", "-C", repository, "-c", "user.name=test", "-c", "user.email=", *words,
                         GIT_CONFIG_GLOBAL=os.devnull)

        shutil.copytree(SOURCE / "tests/packaging/consumer/fetched", project)
        for name in "round_trip.c", "example.h":
            shutil.copy(SOURCE / "examples" / name, project)
        # Unoptimised, which compiles in half the time.
        self.execute("cmake", "-S", project, "-B", built, "-DCMAKE_BUILD_TYPE=None",
                     f"-DCLFERRY_URL={repository.as_uri()}", "-DCLFERRY_COMMIT=main")
        self.execute("cmake", "--build", built, "--parallel", 2)
        self.assertIn(" 0 wrong values", self.execute(built / "round_trip").stdout)
        self.expect_working_command(built / "_deps/clferry-build/clferry")

        self.execute("cmake", "--install", built, "--prefix", self.folder / "installed")
        self.assertEqual(list(self.folder.glob("installed/**/*clferry*")), [])


if __name__ == "__main__":
    unittest.main()
