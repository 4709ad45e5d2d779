"""Memory for results. That of a large one is kept for the next, whose pages then need no faults and no new pin.

It is ordinary memory, since the child of a fork need not inherit a driver's.
"""

import os
import weakref
from collections import deque
from typing import Any

import numpy as np

from ._arrays import HostArray, size_of, view_of

PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
# Below this, malloc reuses memory by itself.
SMALLEST_KEPT_BYTES = 1 << 20
LARGEST_KEPT_BYTES = min(PAGE_BYTES * os.sysconf("SC_PHYS_PAGES") // 32, 1 << 30)

# Threads and finalisers share it without a lock, through its atomic `append` and `popleft`.
_kept: deque[HostArray] = deque(maxlen=2)


def _take(size: int) -> HostArray | None:
    for _ in range(len(_kept)):
        try:
            memory = _kept.popleft()
        except IndexError:
            break
        if size <= len(memory) <= size + size // 8:
            return memory
        _kept.append(memory)
    return None


def _allocate(size: int) -> HostArray:
    """It starts a page, so that a device which shares memory can write it in place."""
    memory = np.empty(size + PAGE_BYTES, np.uint8)
    start = -memory.ctypes.data % PAGE_BYTES
    return memory[start:start + size]


def empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> HostArray:
    size = size_of(shape, dtype)
    if size < SMALLEST_KEPT_BYTES:
        return np.empty(shape, dtype)
    memory = _take(size)
    if memory is None:
        memory = _allocate(size)
    result, owner = view_of(memory, shape, dtype)
    if size <= LARGEST_KEPT_BYTES:
        weakref.finalize(owner, _kept.append, memory).atexit = False
    return result


def trim() -> None:
    _kept.clear()
