"""Calls the user's function on a tile, for `map_overlap` and `stream`.

A tile is a copy that the function owns, made on the device. The function may change it or keep it, and so can neither
damage the caller's array or the next band's halo, nor hold a slot that the library is about to reuse.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np
import pyopencl as cl

from . import _native
from ._arrays import DeviceArray, HostArray, copy_strided, is_native, is_packed, memory_of, native
from ._device import Device
from ._errors import InvalidError
from ._turns import ContextLock, Turn

Function: TypeAlias = Callable[[DeviceArray], DeviceArray]

# Tiles and temporaries that a device keeps from one flow to the next.
MOST_POOLED_BYTES = 256 << 20


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.held: dict[int, ContextLock] = {}  # by context


thread_state = _ThreadState()
_locks: weakref.WeakValueDictionary[int, ContextLock] = weakref.WeakValueDictionary()
_finding_lock = threading.RLock()


class Runner:
    """A function on one device."""

    def __init__(self, func: Function, device: Device, flow: object) -> None:
        if not callable(func):
            raise TypeError(f"func must be callable, not {type(func).__name__}")
        self.func, self.device, self._flow = func, device, flow
        self._context = device.context.int_ptr
        self._outer = thread_state.held
        if outer := self._outer.get(self._context):
            self._lock = outer.inner()
        else:
            with _finding_lock:
                self._lock = _locks.setdefault(self._context, ContextLock())

    def waits_for_this_thread(self) -> bool:
        """Whether a call on another thread would have to wait for the function that this one is in."""
        lock = thread_state.held.get(self._context)
        return lock is not None and lock.level >= self._lock.level

    def on_array(self, array: HostArray) -> HostArray:
        """Uploads all of it, and downloads the result."""
        return _native.call_before_exit(lambda: self.device.read(self.call(self.upload(array))))

    def upload(self, array: HostArray) -> DeviceArray:
        tile = self._new_tile(array.shape, array.dtype)
        self.device.write(tile, array.astype(tile.dtype, copy=False))
        return tile

    def load(self, source: _native._Rows, shape: tuple[int, ...], dtype: np.dtype[Any], rows: int) -> DeviceArray:
        """A tile from this many rows of a band."""
        tile = self._new_tile(shape, dtype)
        if tile.nbytes:
            row_bytes = tile.nbytes // rows
            target = memory_of(tile).int_ptr, 0, row_bytes
            _native.copy_rows(self.device.queue.int_ptr, target, source, row_bytes, rows)
            # Func may use the tile on another queue, or this one may be out of order.
            tile.add_event(cl.enqueue_barrier(self.device.queue))
        return tile

    def call(self, tile: DeviceArray) -> DeviceArray:
        """The result is packed, and ready for the next command on the device's queue."""
        held = thread_state.held
        # A stream may be advanced from within another flow's function.
        lock = held[self._context].inner() if self.waits_for_this_thread() else self._lock
        turn = Turn(lock, self._flow, self.func, self.device.queue)
        try:
            thread_state.held = {**self._outer, **held, self._context: lock}
            turn.begin()
            return self._prepare(self.func(tile))
        finally:
            # A KeyboardInterrupt can come at any call of Python code, so none precedes the release.
            thread_state.held = held
            try:
                lock.lock.release()
            except RuntimeError:
                pass  # the turn never came
            finally:
                turn.forget()

    def store(self, result: DeviceArray, skipped_bytes: int, target: _native._Rows, row_bytes: int, rows: int) -> None:
        source = memory_of(result).int_ptr, result.offset + skipped_bytes, row_bytes
        _native.copy_rows(self.device.queue.int_ptr, target, source, row_bytes, rows)
        # Another queue could reuse the result's memory before the copy has run.
        if result.queue != self.device.queue:
            self.device.queue.finish()

    def end(self) -> None:
        pool = self.device._tile_pool
        if pool is not None and pool.managed_bytes > MOST_POOLED_BYTES:
            _native.check_process()
            pool.free_held()

    def _new_tile(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> DeviceArray:
        # What func computes from the tile inherits the pool.
        pool: Any = self.device._tile_pool
        return DeviceArray(self.device.queue, shape, native(dtype), allocator=pool)

    def _prepare(self, result: object) -> DeviceArray:
        queue = self.device.queue
        if not isinstance(result, DeviceArray):
            raise TypeError(f"func must return a pyopencl.array.Array, not {type(result).__name__}")
        if result.context != self.device.context:
            raise InvalidError("func returned an array of another context; create it on `tile.queue`")
        if not is_native(result.dtype):
            raise InvalidError(f"func returned dtype {result.dtype}, but arrays on a device have native byte order")
        if result.queue != queue or any(event.command_queue != queue for event in result.events):
            queue.flush()
            result.finish()
            if result.queue is not None:
                result.queue.finish()
        if not self.device._is_in_order:
            cl.enqueue_barrier(queue)
        if not result.nbytes or is_packed(result.shape, result.strides, result.dtype.itemsize):
            return result
        packed = self._new_tile(result.shape, result.dtype)
        copy_strided(queue, self.device._copy_program, result, memory_of(packed), packs=True)
        if result.queue != queue:
            queue.finish()
        return packed


def runners_of(func: Function, devices: Iterable[Device]) -> list[Runner]:
    flow = object()
    return [Runner(func, device, flow) for device in devices]
