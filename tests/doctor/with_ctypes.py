"""Leaks events at each marked line, with the GIL and without, on any CPython 3."""

import ctypes
import threading
from ctypes import byref, c_uint, c_uint64, c_void_p

RELEASING = ctypes.CDLL("libOpenCL.so.1")
HOLDING = ctypes.PyDLL("libOpenCL.so.1")
ROUNDS = 150


def create(function, *arguments):
    function.restype = c_void_p
    return c_void_p(function(*arguments))


platform, device = c_void_p(), c_void_p()
RELEASING.clGetPlatformIDs(1, byref(platform), None)
RELEASING.clGetDeviceIDs(platform, c_uint64(0xFFFFFFFF), 1, byref(device), None)
context = create(RELEASING.clCreateContext, None, 1, byref(device), None, None, None)
queue = create(RELEASING.clCreateCommandQueue, context, device, c_uint64(0), None)


def marker():
    return queue, c_uint(0), None, byref(c_void_p())


def größe():
    yield RELEASING.clEnqueueMarkerWithWaitList(*marker())  # leak größe


class Worker:
    def __init__(self):
        HOLDING.clEnqueueMarkerWithWaitList(*marker())  # leak __init__


def 深さ(depth):
    if depth:
        return 深さ(depth - 1)
    return RELEASING.clEnqueueMarkerWithWaitList(*marker())  # leak 深さ


def on_thread():
    RELEASING.clEnqueueMarkerWithWaitList(*marker())  # leak on_thread
    HOLDING.clEnqueueMarkerWithWaitList(*marker())  # leak on_thread


# Its lines jump by more than one entry of a line table holds, and back.
exec(compile("def far():\n for _ in 1, 2:\n" + "\n" * 1000 + "  RELEASING.clEnqueueMarkerWithWaitList(*marker())",
             "/far/away.py", "exec"))

for _ in range(ROUNDS):
    RELEASING.clEnqueueMarkerWithWaitList(*marker())  # leak <module>
    list(größe())
    Worker()
    深さ(40)
    globals()["far"]()
    threads = [threading.Thread(target=on_thread) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
RELEASING.clFinish(queue)
