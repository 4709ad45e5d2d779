"""Moves data between NumPy and OpenCL kernels as fast as the hardware allows."""

from . import _native
from ._accelerate import Acceleration, accelerate
from ._buffer import Buffer, BufferInfo
from ._device import Device, DeviceInfo, default_device
from ._doctor import doctor
from ._errors import Error, InvalidError, NoDeviceError, NoMemoryError, OutOfRangeError, UnsupportedError
from ._overlap import map_overlap
from ._report import Report
from ._stream import stream

__version__: str = _native.VERSION
__all__ = [
    "Acceleration",
    "Buffer",
    "BufferInfo",
    "Device",
    "DeviceInfo",
    "Error",
    "InvalidError",
    "NoDeviceError",
    "NoMemoryError",
    "OutOfRangeError",
    "Report",
    "UnsupportedError",
    "accelerate",
    "default_device",
    "doctor",
    "map_overlap",
    "stream",
]
