"""Times the installed Python package beside PyOpenCL's own calls, on one queue and in one run.

The contenders take turns, every result is checked, and the ratios are those of the medians. The limit of a round trip
is PyOpenCL's two calls on memory that the program has pinned itself. CLFERRY_DEVICE picks the device.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import clferry
import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
from numpy.typing import NDArray

Data = NDArray[np.uint32]
SMALL_BYTES = 4096
SMALL_REPEATS = 200  # in one sample, which would otherwise be shorter than the CPU clock's step
CHECKED_ROWS = 64  # of 4 KiB each
WARM_UP_ROUNDS = 3  # the pin cache pins memory at its second use


@dataclass(frozen=True)
class Contender:
    """Each has arrays of its own, since the pages that clferry has pinned would be fast for the others too."""

    source: Data
    work: Callable[[], Data]


@dataclass(frozen=True)
class Case:
    name: str
    contenders: dict[str, Contender]
    added: int = 0
    repeats: int = 1


def random_data(size: int) -> Data:
    return np.random.default_rng(size).integers(0, 1 << 32, (size // 4096, 1024), np.uint32)


def pinned_copy(queue: cl.CommandQueue, data: Data) -> Data:
    """The array holds the mapping, and that holds the buffer."""
    buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR, data.nbytes)
    flags = cast(cl.map_flags, cl.map_flags.READ | cl.map_flags.WRITE)
    array: Data = cl.enqueue_map_buffer(queue, buffer, flags, 0, data.shape, data.dtype)[0]
    array[:] = data
    return array


def round_trip(dev: clferry.Device, name: str, data: Data, repeats: int) -> Case:
    # The source changes in each round, so a transfer that is left out shows.
    queue = dev.queue

    def copying(source: Data, out: Data) -> Contender:
        buffer = cl.Buffer(dev.context, cl.mem_flags.READ_WRITE, data.nbytes)

        def work() -> Data:
            cl.enqueue_copy(queue, buffer, source)
            cl.enqueue_copy(queue, out, buffer)
            return out

        return Contender(source, work)

    def ferrying(source: Data, out: Data) -> Contender:
        buffer = cl.Buffer(dev.context, cl.mem_flags.READ_WRITE, data.nbytes)

        def work() -> Data:
            dev.write(buffer, source)
            return dev.read(buffer, out)

        return Contender(source, work)

    contenders = {"PyOpenCL": copying(data.copy(), data.copy()), "clferry": ferrying(data.copy(), data.copy()),
                  "limit": copying(pinned_copy(queue, data), pinned_copy(queue, data))}
    return Case(f"round trip, {name}", contenders, repeats=repeats)


def tiles(dev: clferry.Device, name: str, data: Data) -> Case:
    plain_source, ferried_source = data.copy(), data.copy()

    def add_one(tile: cl_array.Array) -> cl_array.Array:
        return tile + np.uint32(1)

    def plain() -> Data:
        result: Data = add_one(cl_array.to_device(dev.queue, plain_source)).get()
        return result

    def ferried() -> Data:
        return clferry.map_overlap(add_one, ferried_source, devices=dev)

    contenders = {"PyOpenCL": Contender(plain_source, plain), "clferry": Contender(ferried_source, ferried)}
    return Case(f"map_overlap, {name}", contenders, added=1)


def sample(case: Case, name: str) -> tuple[float, float]:
    """The seconds of one call, on the wall clock and of all threads' CPU time."""
    source, work = case.contenders[name].source, case.contenders[name].work
    np.add(source, 1, out=source)
    wall, cpu = time.perf_counter(), time.process_time()
    for _ in range(case.repeats):
        result = work()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    # In pieces, since the page faults of whole temporaries would take longer than the work.
    for first in range(0, len(source), CHECKED_ROWS):
        rows = slice(first, first + CHECKED_ROWS)
        if not np.array_equal(result[rows], source[rows] + np.uint32(case.added)):
            sys.exit(f"{case.name}: the result of {name} is wrong")
    return wall / case.repeats, cpu / case.repeats


def measure(case: Case, rounds: int) -> str:
    names = list(case.contenders)
    samples: dict[str, list[tuple[float, float]]] = {name: [] for name in names}
    for turn in range(WARM_UP_ROUNDS + rounds):
        first = turn % len(names)
        for name in names[first:] + names[:first]:
            samples[name].append(sample(case, name))
    wall, cpu = ({name: statistics.median(times[clock] for times in samples[name][WARM_UP_ROUNDS:]) for name in names}
                 for clock in range(2))
    plain, ferried = wall["PyOpenCL"], wall["clferry"]
    of_limit = f"{wall['limit'] / ferried:.0%}" if "limit" in wall else ""
    return (f"| {case.name} | {plain * 1e6:,.1f} | {ferried * 1e6:,.1f} | {plain / ferried:.2f}x | {of_limit} "
            f"| {cpu['clferry'] / cpu['PyOpenCL']:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mebibytes", type=int, default=256, help="the size of the large arrays (default: 256)")
    parser.add_argument("--rounds", type=int, default=15, help="samples of each (default: 15)")
    options = parser.parse_args()
    if min(options.mebibytes, options.rounds) < 1:
        parser.error("give 1 or more")
    dev, name, data = clferry.Device(), f"{options.mebibytes} MiB", random_data(options.mebibytes << 20)
    print(f"{dev.info().name}, PyOpenCL {cl.VERSION_TEXT}, NumPy {np.__version__}\n")
    print("| Case | PyOpenCL (µs) | clferry (µs) | Speed-up | Of limit | CPU time |\n|---|--:|--:|--:|--:|--:|")
    print(measure(round_trip(dev, name, data, 1), options.rounds))
    print(measure(round_trip(dev, "4 KiB", random_data(SMALL_BYTES), SMALL_REPEATS), 5 * options.rounds))
    print(measure(tiles(dev, name, data), options.rounds))
    if (info := dev.info()).fallbacks:
        print(f"\nThe latest of {info.fallbacks} fallbacks: {info.last_fallback}")


if __name__ == "__main__":
    main()
