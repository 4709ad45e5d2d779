"""The main loop of a program that processes arrays. Its arguments are TASK DEVICE WIDTH HEIGHT FRAMES."""

import sys
import time
import zlib
from typing import Any, Callable, Iterator, Mapping

import numpy.typing

Array = numpy.typing.NDArray[Any]
# Takes a part of the device's name, a width and a height. Gives endless inputs, and the function to time on each.
Task = Callable[[str, int, int], tuple[Iterator[Array], Callable[[Array], Array]]]


def main(tasks: Mapping[str, Task]) -> None:
    """Prints each result's checksum, the mean time of all frames but the first, which compiles the kernels, and the
    time of the whole loop."""
    task, device = sys.argv[1:3]
    width, height, frames = map(int, sys.argv[3:])
    sources, process = tasks[task](device, width, height)
    seconds = []
    start = time.perf_counter()
    for index in range(frames):
        source = next(sources)
        began = time.perf_counter()
        result = process(source)
        seconds.append(time.perf_counter() - began)
        print(f"frame {index}: {zlib.crc32(result.data):08x}")
    print(f"seconds in all: {time.perf_counter() - start:.9f}")
    print(f"seconds a frame: {sum(seconds[1:]) / (frames - 1):.9f}")
