"""`stream`: the library's stream of items, as an iterator."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _native, _results
from ._arrays import HostArray, as_input
from ._device import DeviceLike, as_count, as_devices
from ._errors import InvalidError
from ._tiles import Function, Runner, runners_of, thread_state

# The limit on `depth` in ferry_pipeline_params.
MOST_IN_FLIGHT = 64


def stream(func: Function, items: Iterable[ArrayLike], *, devices: DeviceLike | Iterable[DeviceLike] | None = None,
           in_flight: int | None = None) -> Generator[HostArray, None, None]:
    """Like `map(func, items)` on the device, while later items upload and earlier results download.

    `func` gets each item as a `pyopencl.array.Array` and returns one. Items and results may differ in shape and dtype.
    Each item is copied before the next is asked for, so the source may reuse its memory, and each result is a new
    array. An exception from `func` or the source comes after all earlier results.
    """
    runners = runners_of(func, as_devices(devices))
    return _generate(runners, iter(items), min(as_count(in_flight, "in_flight"), MOST_IN_FLIGHT))


def _generate(runners: Sequence[Runner], items: Iterator[ArrayLike], depth: int) -> Generator[HostArray, None, None]:
    flow = None
    try:
        while True:
            try:
                item = as_input(next(items))
            except Exception as error:
                if flow:
                    yield from flow.drain()
                if isinstance(error, StopIteration):
                    return
                raise
            if flow and flow.suits(item):
                yield from flow.add(item)
                continue
            if flow:
                yield from flow.drain()
                flow.close()
            # The slots get the sizes of the first item and its result.
            result = runners[0].on_array(item)
            flow = _Flow(runners, item.nbytes, result.nbytes, depth)
            yield result
            del result
    finally:
        if flow:
            flow.close()
        for runner in runners:
            runner.end()


@dataclass
class _Item:
    """The shape and dtype are the input's until func has run, and then the result's."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    oversized: HostArray | None = None  # a result that did not fit its slot
    error: Exception | None = None


class _Flow:
    """A pipeline whose items are one row of bytes each."""

    def __init__(self, runners: Sequence[Runner], input_bytes: int, output_bytes: int, depth: int) -> None:
        self.runners = runners
        self.input_bytes, self.output_bytes = max(input_bytes, 1), max(output_bytes, 1)
        self.items: dict[int, _Item] = {}
        self.submitted = self.collected = 0
        self.failed: list[int] = []  # the items at which func has raised
        self.is_outgrown = False
        arrays = (("item", None, _native.IN, self.input_bytes, 0, 0),
                  ("result", None, _native.OUT, self.output_bytes, 0, 0))
        devices = tuple(runner.device._handle for runner in runners)
        self.pipeline = _native.Pipeline(devices, arrays, (("func", self._compute, _native.DEVICE, 1, 2),), 1, 0, depth)

    def suits(self, item: HostArray) -> bool:
        return item.nbytes <= self.input_bytes and not self.is_outgrown

    def add(self, item: HostArray) -> Iterator[HostArray]:
        """Submits the item, and yields the results that are ready."""
        ready: deque[HostArray | Exception | None] = deque()
        # The item is copied before anything is yielded, since the consumer may change it.
        while (views := self.pipeline.acquire()) is None:
            ready.append(self._collect(waits=True))
        _native.pack(views[0][0], item)
        self.items[self.submitted] = _Item(item.shape, item.dtype)
        self.submitted += 1
        self.pipeline.submit(max(item.nbytes, 1))
        while (outcome := ready.popleft() if ready else self._collect(waits=False)) is not None:
            yield _result_of(outcome)

    def drain(self) -> Iterator[HostArray]:
        while (outcome := self._collect(waits=True)) is not None:
            yield _result_of(outcome)

    def close(self) -> None:
        self.pipeline.cancel()
        # The garbage collector may close a stream anywhere. A stage cannot wait for itself or for its own lock.
        if len(self.runners) > 1 and (_native.is_in_stage() or thread_state.held):
            threading.Thread(target=self.pipeline.close, name="clferry-close").start()
        else:
            self.pipeline.close()

    def _collect(self, *, waits: bool) -> HostArray | Exception | None:
        if len(self.runners) > 1 and any(runner.waits_for_this_thread() for runner in self.runners):
            raise InvalidError("a stream on several devices cannot be advanced within another func on one of their "
                               "contexts, since the calls take turns; create it within that func, or use one device")
        if (views := self.pipeline.collect(waits)) is None:
            return None
        item = self.items.pop(self.collected)
        self.collected += 1
        if item.error is not None:
            return item.error
        if item.oversized is not None:
            return item.oversized
        result = _results.empty(item.shape, item.dtype)
        _native.unpack(views[1][0], result)
        return result

    def _compute(self, index: int, device: int, views: tuple[_native._View, ...]) -> None:
        runner, item = self.runners[device], self.items[index]
        if self.failed and index > min(self.failed):
            return
        try:
            result = runner.call(runner.load(views[0][:3], item.shape, item.dtype, 1))
            item.shape, item.dtype = result.shape, result.dtype
            if result.nbytes > self.output_bytes:
                item.oversized = runner.device.read(result)
                self.is_outgrown = True
            elif result.nbytes:
                runner.store(result, 0, views[1][:3], result.nbytes, 1)
        except Exception as error:
            # Failing the stage would drop the earlier items too.
            item.error = error
            self.failed.append(index)


def _result_of(outcome: HostArray | Exception) -> HostArray:
    if isinstance(outcome, Exception):
        raise outcome
    return outcome
