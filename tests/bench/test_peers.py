"""The benchmark against peers runs, compares rightly and catches a wrong result.

Usage: test_peers.py BUILD-DIR PYTHON"""

import json
import shutil
import sys
import unittest
from pathlib import Path
from xml.etree import ElementTree

from launching import BUILD, LaunchTest

PYTHON = sys.argv.pop(1)
ROOT = Path(__file__).resolve().parents[2]


class Peers(LaunchTest):
    def bench(self, *options, root=ROOT, status=0):
        words = PYTHON, root / "bench/peers/run", BUILD, "--sizes", 8, "--rounds", 3, "--out", self.folder, *options
        table = self.execute(*words, status=status).stdout
        return table, json.loads((self.folder / "peers.json").read_text())

    def test_each_peer_is_timed_or_listed_as_missing(self):
        table, results = self.bench("--peers", "pyopencl,cuda")
        timed = {(row["contender"], row["memory"]) for row in results["rows"] if row["median_us"] > 0}
        self.assertEqual(timed, {(name, memory) for name in results["versions"] for memory in ("malloc", "pinned")})
        self.assertCountEqual([*results["versions"], *results["missing"]], ["clferry", "pyopencl", "cuda"])
        self.assertIn("Missing: CUDA runtime: it needs an NVIDIA device", table)
        self.assertIn("clferry", results["versions"])
        if self.execute(PYTHON, "-c", "import pyopencl", status=None).returncode:
            self.skipTest("PyOpenCL is not installed")
        self.assertIn("pyopencl", results["versions"])

    def test_one_wrong_word_fails_the_run(self):
        root = self.folder / "project"
        shutil.copytree(ROOT / "bench", root / "bench")
        for name in "include", "src":
            (root / name).symlink_to(ROOT / name)
        kernel = root / "bench/peers/contenders/add_one.cl"
        kernel.write_text(kernel.read_text().replace("+ 1", "+ (uint4)(1, 1, 1, get_global_id(0) != 511)"))
        table, results = self.bench("--peers", "cuda", root=root, status=1)
        self.assertEqual(results["rows"], [])
        self.assertIn("FAILED: clferry, malloc call, 8 KiB: wrong result", table)

    def test_the_fastest_ways_on_like_memory_are_compared(self):
        times = [("clferry", "malloc", "call", 10), ("clferry", "malloc", "copy", 20), ("boost", "malloc", "copy", 90),
                 ("cuda", "malloc", "copy", 80), ("cuda", "malloc", "wrap", 49),
                 ("clferry", "pinned", "call", 8), ("cuda", "pinned", "bands", 6)]
        rows = [dict(zip(("contender", "memory", "way", "median_us"), time), bytes=256 << 20) for time in times]
        saved = self.folder / "saved.json"
        saved.write_text(json.dumps(dict(device="A & B", rounds=3, versions={}, missing={}, failures=[], rows=rows)))
        table, _ = self.bench("--load", saved)
        for expected in "| CUDA runtime | 49.0 wrap |", "**4.90x**", "**0.75x**", "256 MiB is missed":
            self.assertIn(expected, table)
        labels = list(ElementTree.parse(self.folder / "peers.svg").getroot().itertext())
        self.assertEqual([label for label in labels if label.endswith("x")], ["9.00x", "4.90x", "0.75x"])


unittest.main()
