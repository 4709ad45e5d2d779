"""Data, kernels and child processes for the tests. Kernels have one work-group size, so PoCL compiles each once."""

import ctypes
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pyopencl as cl
import pyopencl.array
from pyopencl.tools import context_dependent_memoize

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
MODEL = os.environ.get("STRICT_MODEL")
# It only turns a hang into a failure. Set TEST_TIMEOUT where a machine's time is scarce.
TIMEOUT = int(os.environ.get("TEST_TIMEOUT", "300"))
MIB = 1 << 20

SOURCE = """
__kernel void blur(__global const uint *in, __global uint *out, int rows, int width, int reach) {
    int i = get_global_id(0);
    if (i >= rows * width)
        return;
    uint sum = 1;
    for (int step = -reach; step <= reach; step++)
        sum = sum * 3 + in[clamp(i / width + step, 0, rows - 1) * width + i % width];
    out[i] = sum;
}

__kernel void row_sums(__global const uint *in, __global ulong *out, int rows, int width, int unused) {
    int row = get_global_id(0);
    ulong sum = 0;
    for (int column = 0; row < rows && column < width; column++)
        sum += in[row * width + column];
    if (row < rows)
        out[row] = sum;
}"""


@context_dependent_memoize
def kernels(context):
    """Shared by all threads, as PyOpenCL's own are."""
    return {kernel.function_name: kernel for kernel in cl.Program(context, SOURCE).build().all_kernels()}


def launch(name, tile, out, reach=0):
    kernel = kernels(tile.context)[name]
    sizes = [np.int32(size) for size in (len(tile), tile.size // len(tile), reach)]
    for index, argument in enumerate([tile.data, out.data, *sizes]):
        kernel.set_arg(index, argument)
    items = -(-out.size // 64) * 64
    out.add_event(cl.enqueue_nd_range_kernel(out.queue, kernel, (items,), (64,), wait_for=tile.events))
    return out


def blur(reach=0):
    """A stencil along the rows, in which each neighbour has a weight of its own."""
    return lambda tile: launch("blur", tile, cl.array.empty_like(tile), reach)


def blurred(array, reach=0):
    rows = np.arange(len(array))
    result = np.ones(array.shape, np.uint32)
    for step in range(-reach, reach + 1):
        result = result * np.uint32(3) + array[np.clip(rows + step, 0, len(array) - 1)]
    return result


def row_sums(tile):
    return launch("row_sums", tile, cl.array.empty(tile.queue, len(tile), np.uint64))


def random(shape, dtype=np.uint32, seed=1):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer(bytearray(np.random.default_rng(seed).bytes(size)), dtype).reshape(shape)


def assert_same(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    is_equal = actual.tobytes() == expected.tobytes()  # a name, or pytest would print a diff of megabytes
    assert is_equal


def contents(queue, buffer, size=None):
    """The bytes of a buffer, read without clferry."""
    data = np.empty(size or buffer.size, np.uint8)
    cl.enqueue_copy(queue, data, buffer)
    return data


def joined(separator, *parts):
    return separator.join(filter(None, parts))


def execute(*words, status=0, **variables):
    # NVIDIA's compiler writes a log for every build, of which PyOpenCL warns. Any other warning still shows.
    environment = {**os.environ, "PYTHONPATH": joined(os.pathsep, str(HERE), os.environ.get("PYTHONPATH")),
                   "PYTHONWARNINGS": joined(",", os.environ.get("PYTHONWARNINGS"), "ignore:Non-empty compiler output"),
                   **variables}
    result = subprocess.run([str(word) for word in words], env=environment, stdin=subprocess.DEVNULL,
                            capture_output=True, text=True, timeout=TIMEOUT)
    assert result.returncode == status, result.stdout + result.stderr
    return result


def run_script(text, before_imports="", **options):
    """In a process of its own, which must write nothing to stderr. Returns the lines that it prints."""
    imports = "import os, sys, threading, clferry, numpy as np, pyopencl as cl; from helpers import *"
    result = execute(sys.executable, "-c", f"{before_imports}\n{imports}\n{textwrap.dedent(text)}", **options)
    assert result.stderr == ""
    return result.stdout.splitlines()


class _Counts(ctypes.Structure):
    """`strict_counts` of tests/strict/strict.h. It is returned through memory, so spare room at the end is harmless."""

    names = "moved_bytes pageable_bytes waits flushes violations created_buffers live_objects".split()
    _fields_ = [*((name, ctypes.c_uint64) for name in names), ("rest", ctypes.c_uint64 * 64)]


def strict_counts():
    cl.get_platforms()
    driver = ctypes.CDLL(os.environ["STRICT_DRIVER"])
    return ctypes.CFUNCTYPE(_Counts).in_dll(driver, "strict_controls")()
