"""Arrays that kernels and NumPy take turns with."""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, cast

import numpy as np
import pyopencl as cl
from numpy.typing import DTypeLike

from . import _native
from ._arrays import DeviceArray, HostArray, ShapeLike, as_dtype, as_shape, size_of
from ._errors import InvalidError, UnsupportedError

if TYPE_CHECKING:
    from ._device import Device

Use: TypeAlias = Literal["reused", "stream_in", "stream_out", "stream_both", "resident"]
Mode: TypeAlias = Literal["r", "w", "rw"]

_USES = {"reused": _native.USE_REUSED, "stream_in": _native.USE_STREAM_IN, "stream_out": _native.USE_STREAM_OUT,
         "stream_both": _native.USE_STREAM_BOTH, "resident": _native.USE_RESIDENT}
_MODES = {"r": _native.READ, "w": _native.OVERWRITE, "rw": _native.READ_WRITE}


@dataclass(frozen=True)
class BufferInfo:
    """Where a buffer lies and why, and how many bytes its maps have moved."""

    strategy: str
    reason: str
    copied_bytes: int


class Buffer:
    """An array that is with the device, except while it is mapped. `Device.buffer` makes one.

    `with buffer as view` is short for `with buffer.map() as view`.
    """

    __module__ = "clferry"
    device: Device
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __init__(self, device: Device, shape: ShapeLike, dtype: DTypeLike = float, *, use: Use = "reused") -> None:
        if use not in _USES:
            raise InvalidError(f"use must be one of {', '.join(_USES)}, not {use!r}")
        dtype = as_dtype(dtype)
        # As in NumPy, the axes of a dtype such as "3f4" join the array's.
        self.device, self.shape, self.dtype = device, as_shape(shape) + dtype.shape, dtype.base
        destroy_unused()
        # The host side is memory of our own, which each view holds, since the driver's mapping would die under a view.
        # Kernels work in place only on whole cache lines, or on some devices whole pages.
        size = max(size_of(self.shape, self.dtype), 1)
        self._memory = _native.alloc(device._handle, size + -size % 4096)
        self._handle = _native.buffer_create(device._handle, self._memory, _USES[use])
        self._mem = _native.buffer_device(self._handle, _native.OVERWRITE)
        self._mapping = threading.Lock()
        self._entered: list[contextlib.AbstractContextManager[HostArray]] = []
        if self.info().strategy not in ("pinned", "staged"):
            weakref.finalize(self, _retire, _Retired(self._handle, self._mem)).atexit = False

    def __repr__(self) -> str:
        return f"<clferry.Buffer of shape {self.shape} and dtype {self.dtype}>"

    @property
    def data(self) -> cl.Buffer:
        """The buffer as a kernel's argument. It may be kept, but not used while the buffer is mapped."""
        _native.check_process()
        if self._mapping.locked():
            raise InvalidError("the buffer is mapped, so kernels cannot use it until the `with` block has ended")
        return _wrap(self._mem)

    @property
    def array(self) -> DeviceArray:
        """The same as a device array."""
        return DeviceArray(self.device.queue, self.shape, self.dtype, data=self.data)

    @contextlib.contextmanager
    def map(self, mode: Mode = "rw") -> Iterator[HostArray]:
        """Gives a NumPy view, after the queue's commands. "w" promises to write every element, so none is fetched.

        A view that outlives the block is safe to touch, but its contents are unspecified, as are the buffer's after a
        write through it.
        """
        if mode not in _MODES:
            raise InvalidError(f"mode must be one of {', '.join(_MODES)}, not {mode!r}")
        if not self._mapping.acquire(blocking=False):
            raise InvalidError("the buffer is mapped already")
        view: HostArray = np.ndarray(self.shape, self.dtype, self._memory)
        try:
            if _native.buffer_host(self._handle, _MODES[mode]) != self._memory.ctypes.data:
                raise UnsupportedError("the driver maps a buffer away from its host pointer, against the specification")
            view.flags.writeable = mode != "r"
            yield view
        finally:
            view.flags.writeable = False
            try:
                _native.buffer_device(self._handle, _native.READ_WRITE)
            finally:
                self._mapping.release()

    def __enter__(self) -> HostArray:
        mapping = self.map()
        view = mapping.__enter__()
        self._entered.append(mapping)
        return view

    def __exit__(self, *exception: object) -> None:
        self._entered.pop().__exit__(None, None, None)

    def info(self) -> BufferInfo:
        return BufferInfo(*_native.buffer_query(self._handle))


@dataclass(frozen=True)
class _Retired:
    """What is left of a buffer whose kernels work in host memory. That must outlive the last user of the cl_mem."""

    handle: _native._Buffer
    mem: int


_retired: deque[_Retired] = deque()


def _wrap(mem: int) -> cl.Buffer:
    return cast(cl.Buffer, cl.Buffer.from_int_ptr(mem))


def _is_in_use(mem: int) -> bool:
    """One reference is the library's, and one is that of the object which asks."""
    return _wrap(mem).reference_count > 2


def _retire(buffer: _Retired) -> None:
    _retired.append(buffer)
    with contextlib.suppress(UnsupportedError):  # in the child of a fork
        destroy_unused()


def destroy_unused() -> None:
    _native.check_process()
    for _ in range(len(_retired)):
        try:
            buffer = _retired.popleft()
        except IndexError:
            return
        if _is_in_use(buffer.mem):
            _retired.append(buffer)
