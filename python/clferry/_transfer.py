"""Transfers that take more than one call of the library: of strided arrays, and of PyOpenCL's arrays."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING

import numpy as np
import pyopencl as cl

from . import _native
from ._arrays import DeviceArray, HostArray, as_dtype, copy_strided, has_foreign_gaps, is_packed, memory_of, pieces
from ._buffer import Buffer
from ._errors import InvalidError, OutOfRangeError
from ._released import check_not_released

if TYPE_CHECKING:
    from ._device import Device

# Large enough for the full speed of the bus, and small enough to stay in the cache between packing and transfer.
PACKED_BYTES = 4 << 20


def transfer(device: Device, memory: object, array: HostArray, offset: int, is_read: bool) -> None:
    offset = operator.index(offset)  # NumPy's own integers would overflow in a sum
    if offset < 0:
        raise OutOfRangeError(f"the offset {offset} is negative")
    if isinstance(memory, cl.MemoryObjectHolder):
        check_not_released(memory)
        _move(device, memory, array, offset, is_read)
    elif isinstance(memory, Buffer):
        raise TypeError("pass a clferry.Buffer's `array` or `data`, or map it")
    elif not isinstance(memory, DeviceArray):
        raise TypeError(f"expected a pyopencl.Buffer or a pyopencl.array.Array, not {type(memory).__name__}")
    elif offset:
        raise InvalidError("an offset goes with a buffer; slice the device array instead")
    else:
        _move_elements(device, memory, array, is_read)


def _move(device: Device, memory: cl.MemoryObjectHolder, array: HostArray, offset: int, is_read: bool) -> None:
    as_dtype(array.dtype)
    may_move_directly = not (is_read and array.size and has_foreign_gaps(array))
    if may_move_directly and _native.transfer(device._handle, memory.int_ptr, offset, array, is_read):
        return
    # The library would refuse only the last piece, after the others have changed the destination.
    size = memory.size
    if offset + array.nbytes > size:
        raise OutOfRangeError(f"offset {offset} + {array.nbytes} bytes passes the end of the {size}-byte buffer")
    scratch = _native.alloc(device._handle, max(min(array.nbytes, PACKED_BYTES), array.itemsize))
    for piece in pieces(array, PACKED_BYTES):
        packed: HostArray = np.ndarray(piece.shape, piece.dtype, scratch)
        if not is_read:
            np.copyto(packed, piece)
        _native.transfer(device._handle, memory.int_ptr, offset, packed, is_read)
        if is_read:
            np.copyto(piece, packed)
        offset += piece.nbytes


def _move_elements(device: Device, elements: DeviceArray, array: HostArray, is_read: bool) -> None:
    if (elements.shape, elements.dtype) != (array.shape, array.dtype):
        raise InvalidError(f"the device array has shape {elements.shape} and dtype {elements.dtype}, but the host "
                           f"array has shape {array.shape} and dtype {array.dtype}")
    if not array.nbytes:
        return
    memory = memory_of(elements)
    _native.check_process()
    if elements.queue is not None and elements.queue != device.queue:
        elements.queue.finish()
    elements.finish()

    # In the order of the device's memory, an array that is only transposed is packed.
    axes = sorted(range(array.ndim), key=lambda axis: -elements.strides[axis])
    if is_packed([array.shape[axis] for axis in axes], [elements.strides[axis] for axis in axes], array.itemsize):
        _move(device, memory, array.transpose(axes), elements.offset, is_read)
        return
    if elements.context != device.context:
        raise InvalidError("the device array belongs to another context than the device")
    packed = cl.Buffer(device.context, cl.mem_flags.READ_WRITE, array.nbytes)
    if is_read:
        copy_strided(device.queue, device._copy_program, elements, packed, packs=True)
    _move(device, packed, array, 0, is_read)
    if not is_read:
        copy_strided(device.queue, device._copy_program, elements, packed, packs=False)
        device.queue.finish()
