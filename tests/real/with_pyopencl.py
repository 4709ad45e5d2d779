"""Arrays and unaligned copies with events. Prints a hash of the results."""

import hashlib

import numpy
import pyopencl
import pyopencl.array

context = pyopencl.Context(pyopencl.get_platforms()[0].get_devices()[:1])
queue = pyopencl.CommandQueue(context, properties=pyopencl.command_queue_properties.PROFILING_ENABLE)
random = numpy.random.default_rng(1)
digest = hashlib.sha256()

for _ in range(6):
    source = random.integers(0, 256, 3 << 20, numpy.uint8)[3:]
    array = pyopencl.array.to_device(queue, source)
    digest.update((array + array).get().tobytes())

    buffer = pyopencl.Buffer(context, pyopencl.mem_flags.COPY_HOST_PTR, hostbuf=source)
    result = numpy.empty_like(source)
    written = pyopencl.enqueue_copy(queue, buffer, source[::-1].copy()[:1000001], is_blocking=False)
    read = pyopencl.enqueue_copy(queue, result, buffer, wait_for=[written])
    assert read.command_type == pyopencl.command_type.READ_BUFFER
    assert written.profile.end <= read.profile.start < read.profile.end
    digest.update(result.tobytes())

print(digest.hexdigest())
