"""`clferry run` for a block of code."""

import contextlib
import ctypes
import os
from collections.abc import Iterator
from dataclasses import dataclass

from . import _layers


@dataclass
class Acceleration:
    """What the accelerator did in a block, known once that has ended. The counts are those of `run --stats`."""

    accelerated_calls: int = 0
    accelerated_bytes: int = 0
    cached_bytes: int = 0
    passed_calls: int = 0
    summary: str = "the block has not ended"

    def __str__(self) -> str:
        return self.summary


@contextlib.contextmanager
def accelerate() -> Iterator[Acceleration]:
    """Speeds up the OpenCL transfers of all threads, also on queues and buffers from before the block."""
    if _layers.layer_of_command() == _layers.RUN_LAYER:
        yield Acceleration(summary="`clferry run` accelerates and counts for the whole program")
        return
    _layers.attach_drivers()
    acceleration, span, process = Acceleration(), ctypes.c_void_p(), os.getpid()
    try:
        with _layers.lock:
            layer = os.fsencode(_layers.LIBEXEC / _layers.RUN_LAYER)
            _layers.check(_layers.library().fy_attach_run_begin(layer, span), "start the accelerator")
        yield acceleration
    finally:
        if span and os.getpid() == process:
            result = _layers.RunResult()
            with _layers.lock:
                _layers.library().fy_attach_run_end(span, result)
            acceleration.accelerated_calls = result.accelerated_calls
            acceleration.accelerated_bytes = result.accelerated_bytes
            acceleration.cached_bytes = result.cached_bytes
            acceleration.passed_calls = result.passed_calls
            acceleration.summary = result.summary.decode(errors="replace")
