"""clferry on another architecture, under qemu. Usage: test_cross.py BUILD-DIR TRIPLET QEMU"""

import sys
import unittest
from pathlib import Path

from launching import BUILD, LaunchTest

TRIPLET, QEMU = sys.argv.pop(1), sys.argv.pop(1)
IS_64_BIT = TRIPLET.startswith("aarch64")
ROOT = Path(__file__).resolve().parents[2]
BOARD = BUILD / "tests" / "cross" / TRIPLET
LIBRARIES = BOARD / "clferry"


class Board(LaunchTest):
    def emulated(self, layer, program="plain"):
        """The command attaches the host's libraries to qemu, and this swaps them for the board's in the guest."""
        guest = {"LD_PRELOAD": LIBRARIES / "libclferry-preload.so", "CLFERRY_LAYERS": LIBRARIES / layer}
        settings = [word for name, path in guest.items() for word in ("-E", f"{name}={path}")]
        return "env", "-u", "LD_PRELOAD", QEMU, "-L", f"/usr/{TRIPLET}", *settings, BOARD / program

    def test_copies_transfers_and_buffers_at_each_page_size(self):
        # qemu cannot give a 32-bit ARM program pages of 64 KiB.
        for page in [4096, 16384] + [65536] * IS_64_BIT:
            with self.subTest(page):
                copiers = self.execute(QEMU, "-p", page, BOARD / "check", page).stdout
                self.assertEqual(copiers, "copier neon\n" * IS_64_BIT + "copier plain\n")

    def test_layouts_and_signatures_match_the_baseline(self):
        self.execute(ROOT / "abi/abi.py", "check", LIBRARIES / "libclferry.so")

    def test_run(self):
        self.assertGreater(self.accelerate(*self.emulated("libclferry-run.so")).stats["accelerated_bytes"], 6000000)

    def test_library_that_is_bound_at_once_or_opened_later(self):
        for program, arguments, calls in ("bound", [], 2), ("loading", [BOARD / "libOpenCL.so.1"], 4):
            with self.subTest(program):
                stats = self.accelerate(*self.emulated("libclferry-run.so", program), *arguments).stats
                self.assertEqual(stats["accelerated_calls"], calls)

    def test_doctor_places_a_mistake(self):
        report = self.examine("--", *self.emulated("libclferry-record.so")).report
        self.assertTrue(report["complete"])
        self.assertGreater(report["calls"], 10000)
        (finding,) = [found for found in report["findings"] if found["severity"] == "error"]
        self.assertEqual([site["function"] for site in finding["sites"]], ["read_sealed_buffer"])


if __name__ == "__main__":
    unittest.main()
