"""Arithmetic on NumPy arrays with PyOpenCL."""

import itertools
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

kernel void relax(global float *state, global const float *forcing) {
    size_t i = get_global_id(0);
    state[i] += 0.01f * (forcing[i % 256] - state[i]);
}

kernel void attract(global const float4 *bodies, global float4 *forces) {
    float4 own = bodies[get_global_id(0)], sum = 0;
    for (size_t i = 0; i < get_global_size(0); i++) {
        float3 way = bodies[i].xyz - own.xyz;
        float nearness = rsqrt(dot(way, way) + 1e-4f);
        sum.xyz += way * (bodies[i].w * nearness * nearness * nearness);
    }
    forces[get_global_id(0)] = sum;
}
"""


def open_device(name: str, kernel: str = "polynomial") -> tuple[Any, Any]:
    """Returns a queue and the kernel."""
    devices = [device for each in pyopencl.get_platforms() for device in each.get_devices() if name in device.name]
    if not devices:
        sys.exit(f"PyOpenCL found no OpenCL device named {name}")
    context = pyopencl.Context(devices[:1])
    return pyopencl.CommandQueue(context), pyopencl.Kernel(pyopencl.Program(context, SOURCE).build(), kernel)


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


def steps(device: str, width: int, height: int) -> tuple[Iterator[Array], Callable[[Array], Array]]:
    """A simulation whose state stays on the device. Each of its steps gets 1 KiB of input, and every tenth is read."""
    def process(forcings: Array) -> Array:
        for row in forcings:
            pyopencl.enqueue_copy(queue, forcing.data, row)
            kernel(queue, (state.size,), None, state.data, forcing.data)
        return cast(Array, state.get(ary=result))

    queue, kernel = open_device(device, "relax")
    result = numpy.zeros((height, width), numpy.float32)
    state, forcing = pyopencl.array.to_device(queue, result), pyopencl.array.empty(queue, 256, numpy.float32)
    random = numpy.random.default_rng(1)
    return (random.random((10, 256), numpy.float32) for _ in itertools.count()), process


def bodies(device: str, width: int, height: int) -> tuple[Iterator[Array], Callable[[Array], Array]]:
    """The forces among all pairs of bodies. The kernel takes nearly all the time."""
    def process(positions: Array) -> Array:
        source.set(positions)
        kernel(queue, (width * height,), None, source.data, forces.data)
        return cast(Array, forces.get())

    queue, kernel = open_device(device, "attract")
    source, forces = (pyopencl.array.empty(queue, (width * height, 4), numpy.float32) for _ in range(2))
    random = numpy.random.default_rng(1)
    return (random.random(source.shape, numpy.float32) for _ in itertools.count()), process


if __name__ == "__main__":
    main({"array": array, "batches": batches, "steps": steps, "bodies": bodies})
