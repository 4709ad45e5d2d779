from collections.abc import Callable
from typing import Any, NewType, TypeAlias, TypeVar, final

import numpy as np
from numpy.typing import NDArray

_Result = TypeVar("_Result")
_Device = NewType("_Device", object)
_Buffer = NewType("_Buffer", object)
_MemoryHandler = NewType("_MemoryHandler", object)

# A cl_mem, an offset and a pitch.
_Rows: TypeAlias = tuple[int, int, int]
# A ferry_view: mem or data, offset, pitch, first_row, rows, above and below.
_View: TypeAlias = tuple[int, int, int, int, int, int, int]
# A ferry_array: name, data, role, row_bytes, pitch and halo.
_Array: TypeAlias = tuple[str, NDArray[Any] | None, int, int, int, int]
# A ferry_stage: name, run, side, reads and writes. `run` gets the band's index, device and views.
_Stage: TypeAlias = tuple[str, Callable[[int, int, tuple[_View, ...]], None], int, int, int]

VERSION: str
MOST_DEVICES: int
IN: int
OUT: int
SCRATCH: int
HOST: int
DEVICE: int
READ: int
READ_WRITE: int
OVERWRITE: int
USE_REUSED: int
USE_STREAM_IN: int
USE_STREAM_OUT: int
USE_STREAM_BOTH: int
USE_RESIDENT: int

def use_loader_of(library: bytes, /) -> None:
    """Takes the OpenCL functions that this loaded library calls. It must come before `open`."""

def copy_rows(queue: int, to: _Rows, source: _Rows, row_bytes: int, count: int, /) -> None:
    """Enqueues a copy from one buffer to another."""

def thread_clock() -> int:
    """For `time.clock_gettime`. Under gevent, `threading.get_ident` names no thread whose clock could be asked for."""

def begin_exit() -> None:
    """Waits for the stages that are running, and from then on starts only those of this thread's flows."""

def call_before_exit(function: Callable[[], _Result], /) -> _Result:
    """The interpreter's exit waits for the call. Once it has begun, this ends any other thread instead."""

def check_process() -> None:
    """Raises in the child of a fork that came after `open`."""

def is_in_stage() -> bool: ...
def leak(value: object, /) -> None: ...
def open(queue: int, context: int, device: str | None, threads: int, pool: int, pin_cache: int, /) -> _Device: ...
def queue(device: _Device, /) -> int: ...
def query(device: _Device, /) -> dict[str, Any]: ...
def trim(device: _Device, /) -> None: ...
def transfer(device: _Device, mem: int, offset: int, array: object, is_read: bool, /) -> bool:
    """Moves the elements in C order. False, with nothing moved, if they have to be packed first or are no array."""

def alloc(device: _Device, size: int, /) -> NDArray[np.uint8]: ...
def pack(address: int, array: NDArray[Any], /) -> None:
    """Copies the elements to the address, in C order and native byte order."""

def unpack(address: int, array: NDArray[Any], /) -> None: ...
def memory_handler(device: _Device, /) -> _MemoryHandler: ...
def set_memory_handler(handler: _MemoryHandler, /) -> _MemoryHandler:
    """Returns the one that it replaces."""

def buffer_create(device: _Device, memory: NDArray[Any], use: int, /) -> _Buffer: ...
def buffer_host(buffer: _Buffer, access: int, /) -> int: ...
def buffer_device(buffer: _Buffer, access: int, /) -> int: ...
def buffer_query(buffer: _Buffer, /) -> tuple[str, str, int]: ...

@final
class Pipeline:
    """A stage's exception comes out of the call that it makes fail."""

    def __new__(
        cls,
        devices: tuple[_Device, ...],
        arrays: tuple[_Array, ...],
        stages: tuple[_Stage, ...],
        rows: int,
        band_rows: int,
        depth: int,
        name: str = ...,
        /,
    ) -> Pipeline: ...
    def run(self) -> None: ...
    def acquire(self) -> tuple[_View, ...] | None:
        """None if an item has to be collected first."""

    def submit(self, input_bytes: int, /) -> None: ...
    def collect(self, waits: bool, /) -> tuple[_View, ...] | None:
        """None if no item is in flight, or without `waits` if the oldest is not ready."""

    def band_rows(self) -> int: ...
    def cancel(self) -> None:
        """Makes every later stage fail. Any thread may call it."""

    def close(self) -> None: ...
