"""A stencil as a function for `map_overlap`, which the Dask and MPI examples share. Run it to smooth one array."""

from collections.abc import Callable

import clferry
import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
from numpy.typing import NDArray
from pyopencl.tools import context_dependent_memoize

SOURCE = """
__kernel void smooth(__global const float *in, __global float *out, int rows) {
    int x = get_global_id(0), y = get_global_id(1), width = get_global_size(0);
    float above = in[max(y - 1, 0) * width + x], below = in[min(y + 1, rows - 1) * width + x];
    out[y * width + x] = (above + below) / 4 + in[y * width + x] / 2;
}"""


# Each process, and each of several devices, has a context of its own.
@context_dependent_memoize
def kernel_for(context: cl.Context | None) -> Callable[..., cl.Event]:
    assert context is not None
    return cl.Kernel(cl.Program(context, SOURCE).build(), "smooth")


def smooth(tile: cl_array.Array) -> cl_array.Array:
    """Averages each row with its neighbours, so it needs a depth of 1. The first and the last row repeat."""
    rows, width = tile.shape
    out: cl_array.Array = cl_array.empty_like(tile)
    kernel_for(tile.context)(tile.queue, (width, rows), None, tile.data, out.data, np.int32(rows))
    return out


def smooth_with_numpy(field: NDArray[np.float32]) -> NDArray[np.float32]:
    padded = np.pad(field, ((1, 1), (0, 0)), mode="edge")
    return ((padded[:-2] + padded[2:]) / 4 + field / 2).astype(np.float32)


def random_field() -> NDArray[np.float32]:
    return np.random.default_rng(0).random((2048, 1024), np.float32)


def report(result: NDArray[np.float32], expected: NDArray[np.float32]) -> None:
    np.testing.assert_allclose(result, expected, rtol=1e-5)
    print(f"{len(result)} rows agree with NumPy")


if __name__ == "__main__":
    field = random_field()
    report(clferry.map_overlap(smooth, field, depth=1), smooth_with_numpy(field))
