"""The one loop that fills, times and checks every contender's trips."""

import ctypes
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_char_p, c_size_t, c_uint32, c_void_p
from pathlib import Path

from contenders import MIB, Contender, Job, Trip, Way
from contenders.native import check

PIECE_BYTES = 16 * MIB  # Larger arrays are filled and checked on several threads, to keep the run short.


class Laps:
    def __init__(self, contender: Contender, noise: Path) -> None:
        self.contender = contender
        self.trips: dict[tuple[Way, int], Trip] = {}
        self.seed = 1
        self.threads = ThreadPoolExecutor(8)
        self.noise = ctypes.CDLL(str(noise))
        self.noise.fy_random_data_fill.argtypes = c_void_p, c_size_t, c_uint32
        self.noise.fy_random_data_check.argtypes = c_void_p, c_size_t, c_uint32, c_uint32, c_char_p, c_void_p
        self.libc = ctypes.CDLL(None)
        self.libc.malloc.argtypes = (c_size_t,)
        self.libc.malloc.restype = c_void_p

    def malloc(self, size: int) -> int:
        # The spare page keeps two arrays from sharing one, which would stop drivers from pinning both.
        address: int | None = self.libc.malloc(size + os.sysconf("SC_PAGESIZE"))
        if address is None:
            raise MemoryError(f"malloc refused {size} bytes")
        return address

    def over_pieces(self, step: Callable[[int, int, int], int], address: int, size: int) -> list[int]:
        pieces = [(address + at, min(PIECE_BYTES, size - at), self.seed + at // PIECE_BYTES)
                  for at in range(0, size, PIECE_BYTES)]
        return [step(*pieces[0])] if len(pieces) == 1 else list(self.threads.map(step, *zip(*pieces)))

    def check_piece(self, address: int, size: int, seed: int) -> int:
        return int(self.noise.fy_random_data_check(address, size, seed, 1, b"", None))

    def lap(self, trip: Trip, size: int) -> float:
        self.seed += size // PIECE_BYTES + 1
        self.over_pieces(self.noise.fy_random_data_fill, trip.addresses()[0], size)
        run, clock = trip.run, time.perf_counter_ns
        began = clock()
        failure = run()
        ended = clock()
        check(failure)
        if any(self.over_pieces(self.check_piece, trip.addresses()[1], size)):
            raise RuntimeError("wrong result")
        return (ended - began) / 1000

    def run(self, way: Way, size: int, count: int) -> list[float]:
        """Returns the microseconds of `count` trips. The first call for a way and size allocates and warms up."""
        if (way, size) not in self.trips:
            self.trips[way, size] = self.contender.ways[way](Job(size, self.malloc(size), self.malloc(size)))
            for _ in range(max(5, min(64, 256 * MIB // size))):
                self.lap(self.trips[way, size], size)
        return [self.lap(self.trips[way, size], size) for _ in range(count)]
