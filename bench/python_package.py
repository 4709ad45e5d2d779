"""Times the installed Python package beside PyOpenCL's own calls, on one queue and in one run.

The two take turns, every result is checked, and the ratios are those of the medians. CLFERRY_DEVICE picks the device.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import clferry
import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
from numpy.typing import NDArray

Data = NDArray[np.uint32]
SMALL_BYTES = 4096
SMALL_REPEATS = 200  # in one sample, which would otherwise be shorter than the CPU clock's step
WARM_UP_ROUNDS = 3  # the pin cache pins memory at its second use


@dataclass(frozen=True)
class Case:
    name: str
    source: Data
    plain: Callable[[], Data]
    ferried: Callable[[], Data]
    added: int = 0
    repeats: int = 1


def random_data(size: int) -> Data:
    return np.random.default_rng(size).integers(0, 1 << 32, (size // 4096, 1024), np.uint32)


def round_trip(dev: clferry.Device, name: str, size: int, repeats: int) -> Case:
    # Each has its own destination, and the source changes in each round, so a transfer that is left out shows.
    source, plain_out, ferried_out = (random_data(size) for _ in range(3))
    queue = dev.queue
    plain_buffer, ferried_buffer = (cl.Buffer(dev.context, cl.mem_flags.READ_WRITE, size) for _ in range(2))

    def plain() -> Data:
        cl.enqueue_copy(queue, plain_buffer, source)
        cl.enqueue_copy(queue, plain_out, plain_buffer)
        return plain_out

    def ferried() -> Data:
        dev.write(ferried_buffer, source)
        return dev.read(ferried_buffer, ferried_out)

    return Case(f"round trip, {name}", source, plain, ferried, repeats=repeats)


def tiles(dev: clferry.Device, name: str, size: int) -> Case:
    source = random_data(size)

    def add_one(tile: cl_array.Array) -> cl_array.Array:
        return tile + np.uint32(1)

    def plain() -> Data:
        result: Data = add_one(cl_array.to_device(dev.queue, source)).get()
        return result

    return Case(f"map_overlap, {name}", source, plain, lambda: clferry.map_overlap(add_one, source, devices=dev), 1)


def sample(case: Case, work: Callable[[], Data]) -> tuple[float, float]:
    """The seconds of one call, on the wall clock and of all threads' CPU time."""
    np.add(case.source, 1, out=case.source)
    wall, cpu = time.perf_counter(), time.process_time()
    for _ in range(case.repeats):
        result = work()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    if not np.array_equal(result, case.source + np.uint32(case.added)):
        sys.exit(f"{case.name}: the result of {work.__name__} is wrong")
    return wall / case.repeats, cpu / case.repeats


def measure(case: Case, rounds: int) -> str:
    works = case.plain, case.ferried
    samples: tuple[list[tuple[float, float]], ...] = [], []
    for turn in range(WARM_UP_ROUNDS + rounds):
        for side in turn % 2, 1 - turn % 2:
            samples[side].append(sample(case, works[side]))
    (plain, plain_cpu), (ferried, ferried_cpu) = (
        map(statistics.median, zip(*side[WARM_UP_ROUNDS:], strict=True)) for side in samples)
    return (f"| {case.name} | {plain * 1e6:,.1f} | {ferried * 1e6:,.1f} | {plain / ferried:.2f}x "
            f"| {ferried_cpu / plain_cpu:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mebibytes", type=int, default=256, help="the size of the large arrays (default: 256)")
    parser.add_argument("--rounds", type=int, default=15, help="samples of each (default: 15)")
    options = parser.parse_args()
    if min(options.mebibytes, options.rounds) < 1:
        parser.error("give 1 or more")
    dev, name, size = clferry.Device(), f"{options.mebibytes} MiB", options.mebibytes << 20
    print(f"{dev.info().name}, PyOpenCL {cl.VERSION_TEXT}, NumPy {np.__version__}\n")
    print("| Case | PyOpenCL (µs) | clferry (µs) | Speed-up | CPU time |\n|---|--:|--:|--:|--:|")
    print(measure(round_trip(dev, name, size, 1), options.rounds))
    print(measure(round_trip(dev, "4 KiB", SMALL_BYTES, SMALL_REPEATS), 5 * options.rounds))
    print(measure(tiles(dev, name, size), options.rounds))
    if (info := dev.info()).fallbacks:
        print(f"\nThe latest of {info.fallbacks} fallbacks: {info.last_fallback}")


if __name__ == "__main__":
    main()
