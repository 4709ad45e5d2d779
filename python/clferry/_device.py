"""A device: its queue, its transfers and its pinned memory."""

from __future__ import annotations

import atexit
import contextlib
import functools
import operator
import os
import threading
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, SupportsIndex, TypeAlias, overload

import numpy as np
import pyopencl as cl
import pyopencl.tools
from numpy.typing import ArrayLike, DTypeLike
from pyopencl import MemoryObjectHolder, _cl

from . import _buffer, _native, _results
from ._arrays import DeviceArray, HostArray, ShapeLike, as_dtype, as_shape, build_copy_program, size_of, view_of
from ._errors import InvalidError
from ._released import RELEASED
from ._transfer import transfer

_native.use_loader_of(os.fsencode(_cl.__file__))
# After PyOpenCL's import, so that it runs before PyOpenCL clears the kernels that a flow may be using.
atexit.register(_native.begin_exit)

DeviceLike: TypeAlias = "Device | cl.CommandQueue | cl.Context | cl.Device | str | int"


@dataclass(frozen=True)
class DeviceInfo:
    """How a device is tuned, and which way its bytes have gone. These are the fields of `ferry_device_info`."""

    name: str
    zero_copy: bool
    copy_threads: int
    profile_loaded: bool
    profile_note: str
    direct_bytes: int
    cached_bytes: int
    staged_bytes: int
    mapped_bytes: int
    ring_bytes: int
    pooled_bytes: int
    pin_cache_bytes: int
    pin_cache_note: str
    fallbacks: int
    last_fallback: str


class Device:
    """An OpenCL queue with fast transfers. Any number of threads may use it.

    `source` is a queue to join, or a context or device to create one for. An index, "gpu", "cpu" or a part of a name
    picks a device, and without a source it is CLFERRY_DEVICE or the best one. The options are those of `ferry_open`.
    """

    __module__ = "clferry"
    queue: cl.CommandQueue
    context: cl.Context

    def __init__(self, source: cl.CommandQueue | cl.Context | cl.Device | str | int | None = None, *,
                 copy_threads: int = 0, pool_bytes: int = 0, pin_cache_bytes: int = 0) -> None:
        _native.check_process()
        if min(copy_threads, pool_bytes, pin_cache_bytes) < 0:
            raise InvalidError("copy_threads, pool_bytes and pin_cache_bytes cannot be negative")
        if isinstance(source, cl.Device):
            source = cl.Context([source])
        if not (source is None or isinstance(source, cl.CommandQueue | cl.Context | str | int | np.integer)):
            raise TypeError(f"expected a queue, context or device of PyOpenCL, a name or an index, not "
                            f"{type(source).__name__}")
        self._handle = _native.open(source.int_ptr if isinstance(source, cl.CommandQueue) else 0,
                                    source.int_ptr if isinstance(source, cl.Context) else 0,
                                    str(source) if isinstance(source, str | int | np.integer) else None,
                                    copy_threads, pool_bytes, pin_cache_bytes)
        # An object of our own: the caller's ends with its `with` block.
        self.queue = cl.CommandQueue.from_int_ptr(_native.queue(self._handle))
        self.context = self.queue.context
        self._is_in_order = not self.queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
        # A pool hands out a buffer while commands still use it, which is right only on an in-order queue.
        self._tile_pool = (
            pyopencl.tools.MemoryPool(pyopencl.tools.ImmediateAllocator(self.queue)) if self._is_in_order else None)
        _devices.add(self)

    @functools.cached_property
    def _copy_program(self) -> cl.Program:
        """Kept here, since PyOpenCL's cache would hold the context until exit."""
        return build_copy_program(self.context)

    def __repr__(self) -> str:
        return f"<clferry.Device {self.queue.device.name.strip()!r}>"

    def __reduce__(self) -> Any:
        raise TypeError("a clferry.Device belongs to one process; pass its name or index to the other instead")

    def write(self, target: MemoryObjectHolder | DeviceArray, array: ArrayLike, offset: int = 0) -> None:
        """Copies an array of any strides to the device, after the commands on the queue, and waits for that.

        A buffer gets the elements in C order, `offset` bytes in. A device array must have the same shape and dtype.
        """
        # The common case goes straight to C, since each call in Python shows in the time of a small transfer.
        if offset or not (isinstance(target, MemoryObjectHolder) and RELEASED not in target.__dict__
                          and _native.transfer(self._handle, target.int_ptr, 0, array, False)):
            if isinstance(array, MemoryObjectHolder | DeviceArray):
                raise TypeError("the data to write is on a device already; write takes the target, then a host array")
            transfer(self, target, np.asarray(array), offset, False)

    @overload
    def read(self, source: MemoryObjectHolder, out: HostArray, offset: int = 0) -> HostArray: ...

    @overload
    def read(self, source: DeviceArray, out: HostArray | None = None) -> HostArray: ...

    def read(self, source: MemoryObjectHolder | DeviceArray, out: HostArray | None = None,
             offset: int = 0) -> HostArray:
        """The reverse of `write`. It returns `out`, which for a device array may be left out."""
        if (not offset and isinstance(source, MemoryObjectHolder) and RELEASED not in source.__dict__
                and isinstance(out, np.ndarray) and not out.dtype.names
                and _native.transfer(self._handle, source.int_ptr, 0, out, True)):
            return out
        if out is None and isinstance(source, DeviceArray):
            out = _results.empty(source.shape, source.dtype)
        if not isinstance(out, np.ndarray):
            raise TypeError(f"`out` must be a NumPy array, not {type(out).__name__}")
        transfer(self, source, np.asarray(out), offset, True)
        return out

    def empty(self, shape: ShapeLike, dtype: DTypeLike = float) -> HostArray:
        """Like `numpy.empty`, in memory that moves at full speed. It stays valid after the device has gone."""
        shape, dtype = as_shape(shape), as_dtype(dtype)
        size = size_of(shape, dtype)
        return view_of(_native.alloc(self._handle, size), shape, dtype)[0] if size else np.empty(shape, dtype)

    @contextlib.contextmanager
    def pinned(self) -> Iterator[None]:
        """Within it, NumPy's new arrays of 4 KiB or more are like those of `empty`, in this thread or asyncio task."""
        previous = _native.set_memory_handler(_native.memory_handler(self._handle))
        try:
            yield
        finally:
            _native.set_memory_handler(previous)

    def buffer(self, shape: ShapeLike, dtype: DTypeLike = float, *, use: _buffer.Use = "reused") -> _buffer.Buffer:
        """An array with undefined contents that kernels and NumPy take turns with. `use` affects only speed."""
        return _buffer.Buffer(self, shape, dtype, use=use)

    def info(self) -> DeviceInfo:
        """The present counts, with the reason for the latest slower way that had to be taken."""
        return DeviceInfo(**_native.query(self._handle))

    def trim(self) -> None:
        """Frees the memory that is kept for reuse, and unpins what the pin cache holds."""
        _native.check_process()
        _buffer.destroy_unused()
        _results.trim()
        if self._tile_pool is not None:
            self._tile_pool.free_held()
        _native.trim(self._handle)


_devices: weakref.WeakSet[Device] = weakref.WeakSet()
_opening = threading.RLock()


def _after_fork() -> None:
    global _opening
    _opening = threading.RLock()
    # The driver's threads are gone, so releasing PyOpenCL's objects could hang.
    for device in list(_devices):
        _native.leak(device)


os.register_at_fork(after_in_child=_after_fork)


@functools.cache
def _open_default() -> Device:
    return Device()


# Opening takes milliseconds, and a new context would need its kernels built again.
_open_recent = functools.lru_cache(maxsize=32)(Device)


def default_device() -> Device:
    """The device that `map_overlap` and `stream` use without `devices`: CLFERRY_DEVICE, or else the best one."""
    with _opening:
        return _open_default()


def as_devices(devices: DeviceLike | Iterable[DeviceLike] | None) -> tuple[Device, ...]:
    _native.check_process()
    if devices is None:
        return (default_device(),)
    sources = list(devices) if isinstance(devices, Iterable) and not isinstance(devices, str) else [devices]
    if not 1 <= len(sources) <= _native.MOST_DEVICES:
        raise InvalidError(f"give from 1 to {_native.MOST_DEVICES} devices, not {len(sources)}")
    with _opening:
        return tuple(source if isinstance(source, Device) else _open_recent(source) for source in sources)


def as_count(value: int | None, name: str) -> int:
    """An optional positive argument as the library takes it, where 0 means the default."""
    if not isinstance(value, SupportsIndex | None):
        raise TypeError(f"{name} must be one integer, not {value!r}")
    if value is not None and operator.index(value) < 1:
        raise InvalidError(f"{name} must be 1 or more, not {value}")
    return operator.index(value or 0)
