"""`map_overlap`: the library's band pipeline, with a Python function as its device stage."""

from __future__ import annotations

import contextlib
import operator
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from . import _native, _results
from ._arrays import DeviceArray, HostArray, as_dtype, as_input, has_foreign_gaps, is_native, is_packed, native
from ._device import DeviceLike, as_count, as_devices
from ._errors import InvalidError
from ._tiles import Function, Runner, runners_of

# Up to this size, one call of the function is faster than a pipeline.
SMALL_ARRAY_BYTES = 1 << 20
# Where the device shares memory, the library would make the whole array one band. Tiles and their temporaries are
# copies, so such a band is cut to a size that stays in the cache.
LARGEST_BAND_BYTES = 32 << 20
CUT_BAND_BYTES = 4 << 20
ROWS_PER_HALO_ROW = 8
# Shorter rows move faster if they are packed first.
SHORTEST_PITCHED_ROW_BYTES = 256

INPUT, OUTPUT = 1, 2  # in a stage's `reads` and `writes`


def map_overlap(func: Function, a: ArrayLike, depth: int | Sequence[int] | Mapping[int, int] = 0, *,
                devices: DeviceLike | Iterable[DeviceLike] | None = None, chunks: int | None = None,
                out: HostArray | None = None) -> HostArray:
    """Applies `func` to `a` tile by tile, while uploads and downloads overlap with its kernels.

    A tile is a C-contiguous `pyopencl.array.Array` with some rows of `a`, and `depth` more on each side where `a` has
    them. `func` returns an array with as many rows, of any dtype and trailing shape. The result equals `func` on the
    whole array if no row of it depends on rows further away than `depth`.

    Only the first axis is cut, so of a `depth` for each axis only the first counts. `chunks` sets a tile's own rows,
    to no fewer than `depth`. Without `out`, `func` may get the first rows twice, since its result is not yet known.
    """
    runners = runners_of(func, as_devices(devices))
    array = as_input(a)
    halo, band_rows = _halo_of(depth, array.ndim), as_count(chunks, "chunks")
    if out is not None:
        _check_out(array, out, halo)
    try:
        return _native.call_before_exit(lambda: _run(runners, array, out, halo, band_rows))
    finally:
        for runner in runners:
            runner.end()


def _run(runners: Sequence[Runner], array: HostArray, out: HostArray | None, halo: int, band_rows: int) -> HostArray:
    if not array.ndim or not array.nbytes or (array.nbytes <= SMALL_ARRAY_BYTES and not band_rows):
        return _run_whole(runners[0], array, out)
    first_rows = array[:2 * halo + 1]
    # Every tile would be the whole array, or the trial call would be.
    if halo >= len(array) or (out is None and len(first_rows) == len(array)):
        return _run_whole(runners[0], array, out)
    if out is None:
        sample = _call(runners[0], first_rows)
        out = _results.empty((len(array), *sample.shape[1:]), sample.dtype)
        del sample
    elif not out.nbytes:
        _check_kind(_call(runners[0], first_rows), out)
    if out.nbytes:
        _Flow(runners, array, np.asarray(out), halo).run(band_rows and max(band_rows, halo))
    return out


def _halo_of(depth: int | Sequence[int] | Mapping[int, int], ndim: int) -> int:
    if isinstance(depth, Mapping):
        first = depth.get(0, depth.get(-ndim, 0))
    elif isinstance(depth, Sequence):
        if len(depth) != ndim or not ndim:
            raise InvalidError(f"depth has {len(depth)} entries, but the array has {ndim} axes")
        first = depth[0]
    else:
        first = depth
    if not isinstance(first, SupportsIndex):
        raise TypeError(f"depth must be one integer for both sides of the first axis, not {first!r}")
    if operator.index(first) < 0:
        raise InvalidError(f"depth must be 0 or more, not {first}")
    return operator.index(first)


def _check_out(array: HostArray, out: object, halo: int) -> None:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"`out` must be a NumPy array, not {type(out).__name__}")
    as_dtype(out.dtype)
    if not out.flags.writeable:
        raise InvalidError("`out` is read-only")
    if out.shape[:1] != array.shape[:1]:
        raise InvalidError(f"`out` has shape {out.shape}, and so not the rows of an array of shape {array.shape}")
    layouts = [(each.ctypes.data, each.shape, each.strides, each.itemsize) for each in (array, out)]
    if (halo or layouts[0] != layouts[1]) and np.shares_memory(array, out):
        raise InvalidError("`out` overlaps the input; it may only be the input itself, and only with a depth of 0")


def _check_rows(result: DeviceArray, rows: int) -> None:
    if result.shape[:1] != (rows,):
        raise InvalidError(f"func returned shape {result.shape} for a tile of {rows} rows; it must return as many "
                           "rows, those of the halo too")


def _check_kind(result: DeviceArray, out: HostArray) -> None:
    if result.shape[1:] != out.shape[1:] or result.ndim != out.ndim or result.dtype != native(out.dtype):
        raise InvalidError(f"func returned rows of shape {result.shape[1:]} and dtype {result.dtype}, but the result "
                           f"has rows of shape {out.shape[1:]} and dtype {out.dtype}")


def _call(runner: Runner, array: HostArray) -> DeviceArray:
    result = runner.call(runner.upload(array))
    if array.ndim:
        _check_rows(result, len(array))
    return result


def _run_whole(runner: Runner, array: HostArray, out: HostArray | None) -> HostArray:
    result = _call(runner, array)
    if out is None:
        return runner.device.read(result)
    _check_kind(result, out)
    if is_native(out.dtype):
        return runner.device.read(result, out)
    out[...] = runner.device.read(result)
    return out


def _has_plain_rows(array: HostArray) -> bool:
    """Whether the library can move its rows as they lie."""
    row_bytes = array.nbytes // len(array)
    if not is_native(array.dtype) or not is_packed(array.shape[1:], array.strides[1:], array.itemsize):
        return False
    return array.flags.c_contiguous or array.strides[0] >= row_bytes >= SHORTEST_PITCHED_ROW_BYTES


def _describe(name: str, array: HostArray, role: int, halo: int) -> _native._Array:
    row_bytes = array.nbytes // len(array)
    if role == _native.SCRATCH:
        return name, None, role, row_bytes, row_bytes, halo
    return name, array, role, row_bytes, row_bytes if array.flags.c_contiguous else array.strides[0], halo


class _Flow:
    """Rows that the library cannot move as they lie go through a CPU stage, which packs or unpacks them."""

    def __init__(self, runners: Sequence[Runner], array: HostArray, out: HostArray, halo: int) -> None:
        self.runners, self.array, self.out, self.halo = runners, array, out, halo

    def run(self, band_rows: int) -> None:
        pipeline = self._create(band_rows)
        row_bytes = (self.array.nbytes + self.out.nbytes) // len(self.array)
        if not band_rows and pipeline.band_rows() * row_bytes > LARGEST_BAND_BYTES:
            rows = max(CUT_BAND_BYTES // row_bytes, self.halo * ROWS_PER_HALO_ROW, 1)
            # A power of two keeps every band as aligned as the first.
            pipeline = self._create(1 << (rows - 1).bit_length())
        if len(self.runners) > 1 and threading.current_thread() is threading.main_thread() and _is_running():
            _run_interruptibly(pipeline)
        else:
            with contextlib.closing(pipeline):
                pipeline.run()

    def _create(self, band_rows: int) -> _native.Pipeline:
        # Working in place, the library would see two arrays that overlap.
        packs = not _has_plain_rows(self.array) or np.may_share_memory(self.array, self.out)
        unpacks = not _has_plain_rows(self.out) or has_foreign_gaps(self.out)
        arrays = (_describe("input", self.array, _native.SCRATCH if packs else _native.IN, self.halo),
                  _describe("result", self.out, _native.SCRATCH if unpacks else _native.OUT, 0))
        stages: list[_native._Stage] = [("func", self._compute, _native.DEVICE, INPUT, OUTPUT)]
        if packs:
            stages.insert(0, ("pack", self._pack, _native.HOST, 0, INPUT))
        if unpacks:
            stages.append(("unpack", self._unpack, _native.HOST, OUTPUT, 0))
        devices = tuple(runner.device._handle for runner in self.runners)
        # The library remembers by this name whether the func gains from several devices.
        func = self.runners[0].func
        name = f"func {id(getattr(func, '__code__', type(func))):x}"
        rows = len(self.array)
        return _native.Pipeline(devices, arrays, tuple(stages), rows, min(band_rows, rows), 0, name)

    def _pack(self, band: int, device: int, views: tuple[_native._View, ...]) -> None:
        address, _, _, first, rows, _, _ = views[0]
        _native.pack(address, self.array[first:first + rows])

    def _unpack(self, band: int, device: int, views: tuple[_native._View, ...]) -> None:
        address, _, _, first, rows, _, _ = views[1]
        _native.unpack(address, self.out[first:first + rows])

    def _compute(self, band: int, device: int, views: tuple[_native._View, ...]) -> None:
        runner = self.runners[device]
        mem, offset, pitch, _, rows, above, below = views[0]
        tile_rows = above + rows + below
        source = mem, offset - above * pitch, pitch
        result = runner.call(runner.load(source, (tile_rows, *self.array.shape[1:]), self.array.dtype, tile_rows))
        _check_rows(result, tile_rows)
        _check_kind(result, self.out)
        row_bytes = result.nbytes // tile_rows
        runner.store(result, above * row_bytes, views[1][:3], row_bytes, rows)


def _is_running() -> bool:
    """False in an `atexit` function, where no thread can start."""
    return threading.main_thread().is_alive()


def _run_interruptibly(pipeline: _native.Pipeline) -> None:
    """With several devices `func` runs on the library's threads, but signal handlers run only on this one.

    So another thread makes the call, while this one waits where a signal can reach it.
    """
    errors: list[BaseException] = []
    running = threading.Lock()
    # A plain lock, since a KeyboardInterrupt within threading.Event can leave that broken.
    unfinished = threading.Lock()
    unfinished.acquire()

    def run() -> None:
        try:
            with running, contextlib.closing(pipeline):
                pipeline.run()
        except BaseException as error:
            errors.append(error)
        finally:
            unfinished.release()

    try:
        threading.Thread(target=run, name="clferry-flow", daemon=True).start()
        # The system may deliver a signal to another thread, which would not end a wait without a timeout.
        while not unfinished.acquire(timeout=0.1):
            pass
    except BaseException:
        pipeline.cancel()
        # Nothing may write `out` after the return. A flow that has yet to start fails at its first stage.
        with running:
            raise
    if errors:
        raise errors.pop()
