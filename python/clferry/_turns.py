"""Lets the user's functions on one context take turns, and ends a wait for a turn that will not come.

PyOpenCL caches a kernel for each context, and sets its arguments and enqueues it in separate calls with no lock. So a
function keeps its turn while it waits: it could wake at any moment, between those calls of another.
"""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from dataclasses import dataclass

import pyopencl as cl

from . import _native
from ._errors import InvalidError

POLL_SECONDS = 0.5
# If no function has run for this long, their queues are empty, and the one in the way waits for a thread, it is taken
# to wait for this flow.
STALL_SECONDS = 15.0
# One that polls for this flow looks like one that works, so only the length of its turn gives it away.
LONGEST_TURN_SECONDS = 600.0


class ContextLock:
    def __init__(self, level: int = 0) -> None:
        # No thread takes it twice. Unlike a plain lock it knows its owner, so an interrupted call can always release.
        self.lock = threading.RLock()
        self.level = level
        self._inner: ContextLock | None = None

    def inner(self) -> ContextLock:
        """The lock for the flows that its holder runs."""
        self._inner = self._inner or ContextLock(self.level + 1)
        return self._inner


@dataclass(eq=False)
class Turn:
    """One call of a function, from when it asks for the lock."""

    lock: ContextLock
    flow: object
    func: object
    queue: cl.CommandQueue
    thread: int = 0
    clock: int = 0  # of its thread's CPU time
    has_begun: bool = False

    def begin(self) -> None:
        """The caller releases the lock and calls `forget`, also if this raises."""
        global _begun_turns
        self.thread, self.clock = threading.get_ident(), _native.thread_clock()
        _turns.add(self)
        if not self.lock.lock.acquire(timeout=POLL_SECONDS):
            self._wait()
        self.has_begun = True
        _begun_turns += 1

    def forget(self) -> None:
        _turns.discard(self)

    def _wait(self) -> None:
        activity, holder, held_seconds = _Activity(), None, 0.0
        # Polls are counted, since the clock would run on while the process is stopped.
        while not self.lock.lock.acquire(timeout=POLL_SECONDS):
            turns = _turns.copy()
            previous, holder = holder, next((turn for turn in turns if turn.has_begun and turn.lock is self.lock), None)
            held_seconds = held_seconds + POLL_SECONDS if holder is previous else 0
            idle_seconds = activity.idle_seconds(turns)
            # If this flow's own function is stuck, so is the flow that it waits for, and that one gives up.
            if not holder or holder.flow is self.flow:
                continue
            if idle_seconds >= STALL_SECONDS and holder._waits_for_a_thread():
                raise self._refusal(holder, f"has slept for {STALL_SECONDS:g} s with nothing on its queue")
            if held_seconds >= LONGEST_TURN_SECONDS:
                raise self._refusal(holder, f"has not returned in {LONGEST_TURN_SECONDS:g} s")

    def _waits_for_a_thread(self) -> bool:
        """In `threading`, as under `Future.result` and `Queue.get`, or in a flow of its own."""
        frame = sys._current_frames().get(self.thread)
        return frame is not None and frame.f_globals.get("__name__", "").split(".")[0] in ("threading", __package__)

    def _refusal(self, holder: Turn, symptom: str) -> InvalidError:
        other = _name_of(holder.func)
        return InvalidError(f"{_name_of(self.func)} waits for {other}, which runs on the same context in another "
                            f"thread and {symptom}. Their calls take turns, so a func cannot wait for another thread's "
                            "flow there; run that flow in the func's own thread, or on a Device with another context")


# Threads share these without a lock. Set operations are atomic, and of the count only a change matters.
_turns: set[Turn] = set()
_begun_turns = 0


class _Activity:
    """Watches the functions of all contexts, since one may be asleep while a flow of its own works."""

    def __init__(self) -> None:
        self._state: object = None
        self._markers: list[cl.Event] | None = None
        self._seconds = 0.0

    def idle_seconds(self, turns: set[Turn]) -> float:
        """Call it once in each poll."""
        # A function whose own flow waits for a turn is polling too, which is no work.
        waiting = {turn.clock for turn in turns if not turn.has_begun}
        running = [turn for turn in turns if turn.clock not in waiting]
        state = _begun_turns, {turn.clock: _cpu_time(turn.clock) for turn in running}
        if state != self._state:
            self._state, self._markers, self._seconds = state, None, 0
        elif self._markers is None:
            self._markers = [cl.enqueue_marker(turn.queue) for turn in running]
            for turn in running:
                turn.queue.flush()
        elif all(marker.command_execution_status <= cl.command_execution_status.COMPLETE for marker in self._markers):
            self._seconds += POLL_SECONDS
        return self._seconds


def _cpu_time(clock: int) -> int | None:
    with contextlib.suppress(OSError):  # its thread has just ended
        return time.clock_gettime_ns(clock)
    return None


def _name_of(func: object) -> str:
    return f"the func {getattr(func, '__qualname__', type(func).__name__)!r}"
