"""Refuses a PyOpenCL buffer after its `release()`.

Such an object keeps its dead handle and shows no change, and to ask the driver about the handle may crash. So `release`
is wrapped to leave a mark. A call from before this import goes unseen.
"""

import functools
from typing import Any

import pyopencl as cl
import pyopencl.tools

from ._errors import InvalidError

# A key in the object's __dict__.
RELEASED = "_clferry_released"


def check_not_released(memory: cl.MemoryObjectHolder) -> None:
    if RELEASED in memory.__dict__:
        raise InvalidError("the buffer's `release()` has been called, so its memory is gone")


def _mark_releases(kind: Any) -> None:
    original = kind.release

    @functools.wraps(original)
    def release(self: cl.MemoryObjectHolder) -> None:
        self.__dict__[RELEASED] = True
        original(self)

    kind.release = release


_mark_releases(cl.MemoryObject)
_mark_releases(pyopencl.tools.PooledBuffer)
