"""What the wheel holds beside the library, and which OpenCL loader the extension calls."""

import importlib.metadata
import json
import os
import re
import signal
import sys
from pathlib import Path

import pytest

import clferry
from helpers import MIB, ROOT, execute, run_script

COMMAND = Path(sys.executable).with_name("clferry")
PACKAGE = Path(clferry.__file__).parent

PLAIN = """
import numpy as np, pyopencl as cl
queue = cl.CommandQueue(cl.create_some_context(interactive=False))
data = np.random.default_rng(1).integers(0, 255, 16 << 20, np.uint8)
buffer, out = cl.Buffer(queue.context, 0, data.nbytes), np.zeros_like(data)
cl.enqueue_copy(queue, buffer, data)
cl.enqueue_copy(queue, out, buffer)
print(np.array_equal(out, data))
"""
WITH_LIBRARY = """
import clferry, numpy as np
data = np.arange(1 << 20)
print(np.array_equal(clferry.map_overlap(lambda tile: tile, data, 1), data))
"""


def test_it_is_installed_outside_the_checkout_with_its_types():
    assert not PACKAGE.is_relative_to(ROOT)
    assert {"py.typed", "_native.pyi", "_native.abi3.so"} <= {path.name for path in PACKAGE.iterdir()}


def test_the_stub_names_what_the_extension_has():
    declared = re.findall(r"^(?:def |class )?([A-Za-z]\w*)[(:]", (PACKAGE / "_native.pyi").read_text(), re.M)
    assert set(declared) == {name for name in dir(clferry._native) if not name.startswith("_")}


def test_all_parts_have_the_headers_version():
    version = re.search(r'FERRY_VERSION "(.*)"', (ROOT / "include/clferry.h").read_text())[1]
    assert clferry.__version__ == importlib.metadata.version("clferry") == version
    for command in [COMMAND], [sys.executable, "-m", "clferry"]:
        assert version in execute(*command, "--version").stdout.split()


def test_the_only_loader_is_pyopencls():
    program = """
        def loaders():
            return {line.split()[-1] for line in open("/proc/self/maps") if "libOpenCL" in line}
        clferry.Device().empty(4)
        print(len(loaders()), "pyopencl" in loaders().pop())
        """
    is_bundled = any(Path(sys.modules["pyopencl"].__file__).parent.glob(".libs/libOpenCL*"))
    assert run_script(program) == [f"1 {is_bundled}"]


@pytest.mark.parametrize("is_first", [True, False])
def test_beside_a_global_loader(is_first):
    """One that comes first takes PyOpenCL's calls too."""
    load = "import ctypes; ctypes.CDLL('libOpenCL.so.1', ctypes.RTLD_GLOBAL)"
    assert run_script("""
        dev = clferry.Device(cl.CommandQueue(cl.create_some_context(interactive=False)))
        print(dev.read(cl.array.to_device(dev.queue, np.arange(3))))
        """, before_imports=load if is_first else f"import pyopencl; {load}") == ["[0 1 2]"]


def test_run_accelerates_pyopencl(tmp_path):
    stats = tmp_path / "stats.json"
    result = execute(COMMAND, "run", "--force", "--stats", stats, "--", sys.executable, "-c", PLAIN)
    assert result.stdout == "True\n"
    assert json.loads(stats.read_text())["accelerated_bytes"] == 32 * MIB


@pytest.mark.parametrize("program", [PLAIN, WITH_LIBRARY], ids=["plain", "with the library"])
def test_the_doctor_records_pyopencl(tmp_path, program):
    path = tmp_path / "report.json"
    assert "True" in execute(COMMAND, "doctor", "--json", path, "--", sys.executable, "-c", program).stdout.split()
    report = json.loads(path.read_text())
    assert report["calls"] and report["complete"]
    assert [finding["id"] for finding in report["findings"] if finding["severity"] == "error"] == []


def test_the_library_works_under_run():
    assert execute(COMMAND, "run", "--force", "--", sys.executable, "-c", WITH_LIBRARY).stdout == "True\n"


def test_the_program_inherits_nothing_from_python():
    script = 'echo "${LC_CTYPE-unset}"; grep SigIgn /proc/self/status; exit 3'
    paths = [f"{name}={os.environ[name]}" for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ]
    locale, _, mask = execute("env", "-i", *paths, COMMAND, "run", "--", "sh", "-c", script, status=3).stdout.split()
    assert locale == "unset"
    assert not int(mask, 16) & (1 << signal.SIGPIPE - 1 | 1 << signal.SIGXFSZ - 1)
