"""Starts the layers of `clferry run` and `clferry doctor` in this process. src/layer/attach/attach.h has the calls."""

import ctypes
import functools
import os
import threading
from pathlib import Path

import pyopencl as cl

from . import _native
from ._errors import NoDeviceError, UnsupportedError

LIBEXEC = Path(__file__).resolve().with_name("libexec")
RUN_LAYER = "libclferry-run.so"
RECORD_LAYER = "libclferry-record.so"

# One thread at a time may call the library.
lock = threading.Lock()


def _after_fork() -> None:
    global lock
    lock = threading.Lock()


os.register_at_fork(after_in_child=_after_fork)


class RunResult(ctypes.Structure):
    _fields_ = [("accelerated_calls", ctypes.c_uint64), ("accelerated_bytes", ctypes.c_uint64),
                ("cached_bytes", ctypes.c_uint64), ("passed_calls", ctypes.c_uint64), ("summary", ctypes.c_char * 512)]


@functools.cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(LIBEXEC / "libclferry-attach.so"))
    for name, result, parameters in [
        ("fy_attach_driver", ctypes.c_char_p, [ctypes.c_void_p]),
        ("fy_attach_run_begin", ctypes.c_char_p, [ctypes.c_char_p, ctypes.POINTER(ctypes.c_void_p)]),
        ("fy_attach_run_end", None, [ctypes.c_void_p, ctypes.POINTER(RunResult)]),
        ("fy_attach_record_begin", ctypes.c_char_p, [ctypes.c_char_p, ctypes.c_void_p]),
        ("fy_attach_record_end", None, []),
    ]:
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, parameters
    return loaded


def check(failure: bytes | None, attempt: str) -> None:
    if failure:
        raise UnsupportedError(f"cannot {attempt}: {failure.decode()}")


def attach_drivers() -> None:
    _native.check_process()
    try:
        platforms = cl.get_platforms()
    except cl.Error as error:
        raise NoDeviceError(f"no OpenCL platform is installed: {error}") from None
    with lock:
        for platform in platforms:
            check(library().fy_attach_driver(platform.int_ptr), f"attach to the platform {platform.name!r}")


def layer_of_command() -> str:
    """The layer's file name if the `clferry` command has started this process, and otherwise ""."""
    return os.path.basename(os.environ.get("CLFERRY_LAYERS", "").partition(os.pathsep)[0])
