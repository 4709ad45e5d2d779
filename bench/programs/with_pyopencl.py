"""Arithmetic on NumPy arrays with PyOpenCL."""

import sys
from typing import Any, Callable, Iterator, cast

import numpy
import pyopencl
import pyopencl.array

from frame_loop import Array, main

SOURCE = """
kernel void polynomial(global const float *in, global float *out) {
    float x = in[get_global_id(0)];
    out[get_global_id(0)] = (3 - 2 * x) * x * x;
}
"""


def open_device(name: str) -> tuple[Any, Any]:
    """Returns a queue and the kernel."""
    devices = [device for each in pyopencl.get_platforms() for device in each.get_devices() if name in device.name]
    if not devices:
        sys.exit(f"PyOpenCL found no OpenCL device named {name}")
    context = pyopencl.Context(devices[:1])
    return pyopencl.CommandQueue(context), pyopencl.Program(context, SOURCE).build().polynomial


def array(device: str, width: int, height: int) -> tuple[Iterator[Array], Callable[[Array], Array]]:
    """The round trip of `pyopencl.array`, from one array that changes between the trips."""
    def sources() -> Iterator[Array]:
        random = numpy.random.default_rng(1)
        values = random.random((height, width), numpy.float32)
        while True:
            values[random.integers(height)] = random.random(width, numpy.float32)
            yield values

    def process(values: Array) -> Array:
        source = pyopencl.array.to_device(queue, values)
        result = pyopencl.array.empty_like(source)
        kernel(queue, (source.size,), None, source.data, result.data)
        return cast(Array, result.get())

    queue, kernel = open_device(device)
    return sources(), process


def batches(device: str, width: int, height: int) -> tuple[Iterator[Array], Callable[[Array], Array]]:
    """Buffers made for each batch, as in PyOpenCL's first example. Each batch is a new array of another length."""
    def sources() -> Iterator[Array]:
        random = numpy.random.default_rng(1)
        samples = random.integers(0, 1 << 16, (height, width), numpy.uint16)
        while True:
            yield samples[random.integers(height // 2):] * numpy.float32(2 ** -16)

    def process(batch: Array) -> Array:
        flags = pyopencl.mem_flags
        source = pyopencl.Buffer(queue.context, flags.READ_ONLY | flags.COPY_HOST_PTR, hostbuf=batch)
        target = pyopencl.Buffer(queue.context, flags.WRITE_ONLY, batch.nbytes)
        kernel(queue, (batch.size,), None, source, target)
        result = numpy.empty_like(batch)
        pyopencl.enqueue_copy(queue, result, target)
        return result

    queue, kernel = open_device(device)
    return sources(), process


if __name__ == "__main__":
    main({"array": array, "batches": batches})
