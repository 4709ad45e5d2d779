"""Shapes and layouts of arrays on the host and on the device."""

import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._released import check_not_released

HostArray: TypeAlias = NDArray[Any]
DeviceArray: TypeAlias = cl_array.Array
ShapeLike: TypeAlias = SupportsIndex | Sequence[SupportsIndex]


def as_shape(shape: ShapeLike) -> tuple[int, ...]:
    lengths = np.atleast_1d(np.array(shape, dtype=object))
    result = tuple(map(operator.index, lengths))
    if any(length < 0 for length in result):
        raise ValueError(f"the shape {result} has a negative length")
    return result


def as_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    result = np.dtype(dtype)
    if result.hasobject:
        raise TypeError(f"an array of dtype {result} holds references, which mean nothing on a device")
    return result


def as_input(value: ArrayLike) -> HostArray:
    """What a function's tiles are cut from."""
    if isinstance(value, DeviceArray):
        raise TypeError("the input is on a device already, so call func on it directly")
    if isinstance(value, np.ma.MaskedArray):
        raise TypeError("a tile has no mask; pass the array's `filled()`")
    array = np.asarray(value)
    as_dtype(array.dtype)
    return array


def native(dtype: np.dtype[Any]) -> np.dtype[Any]:
    swapped = dtype.newbyteorder("=")
    return dtype if swapped == dtype else swapped


def is_native(dtype: np.dtype[Any]) -> bool:
    """NumPy's `isnative` overlooks a field that is an array."""
    return native(dtype) is dtype


def size_of(shape: Sequence[int], dtype: np.dtype[Any]) -> int:
    return math.prod(shape) * dtype.itemsize


def view_of(memory: HostArray, shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[HostArray, HostArray]:
    """An array over these bytes, and the object that each of its views holds."""
    # A view's base is the first array in its chain whose own base is no array. `has_foreign_gaps` reads its dtype.
    owner = np.frombuffer(memory.data, dtype, math.prod(shape)) if dtype.names else np.frombuffer(memory.data, np.uint8)
    return np.ndarray(shape, dtype, owner), owner


def has_foreign_gaps(array: HostArray) -> bool:
    """Whether other data may lie between its fields, as in `records[["x", "z"]]`. Then only NumPy may write it."""
    dtype = array.dtype
    if not dtype.names or sum(dtype[name].itemsize for name in dtype.names) >= dtype.itemsize:
        return False
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array.dtype != dtype


def pieces(array: HostArray, most_bytes: int) -> Iterator[HostArray]:
    """Views that cover the array in C order, each within the size unless one element is larger."""
    if array.nbytes <= most_bytes or array.size == 1:
        yield array
    elif len(array) == 1:
        yield from pieces(array[0], most_bytes)
    else:
        step = max(most_bytes // (array.nbytes // len(array)), 1)
        for first in range(0, len(array), step):
            yield from pieces(array[first:first + step], most_bytes)


def is_packed(shape: Sequence[int], strides: Sequence[int], itemsize: int) -> bool:
    """Whether the elements follow each other in C order."""
    for length, stride in zip(reversed(shape), reversed(strides), strict=True):
        if length > 1 and stride != itemsize:
            return False
        itemsize *= length
    return True


def memory_of(array: DeviceArray) -> cl.MemoryObjectHolder:
    if not isinstance(array.base_data, cl.MemoryObjectHolder):
        raise TypeError(f"the device array lies in {type(array.base_data).__name__}, and clferry needs a buffer")
    check_not_released(array.base_data)
    return array.base_data


_COPY_SOURCE = """
__kernel void copy_strided(__global uchar *strided, long offset, __global uchar *packed, int is_packing,
                           __constant long2 *axes, int axis_count, int item_bytes) {
    long index = get_global_id(0);
    packed += index * item_bytes;
    for (int axis = axis_count - 1; axis >= 0; axis--) {
        offset += index % axes[axis].x * axes[axis].y;
        index /= axes[axis].x;
    }
    __global uchar *from = is_packing ? strided + offset : packed;
    __global uchar *to = is_packing ? packed : strided + offset;
    for (int i = 0; i < item_bytes; i++)
        to[i] = from[i];
}"""


def build_copy_program(context: cl.Context) -> cl.Program:
    program = cl.Program(context, _COPY_SOURCE)
    program.build()
    return program


def copy_strided(queue: cl.CommandQueue, program: cl.Program, strided: DeviceArray, packed: cl.MemoryObjectHolder, *,
                 packs: bool) -> None:
    """Enqueues a copy between a device array of any strides and a buffer of its elements in C order.

    PyOpenCL copies only contiguous arrays. The copy is ordered also on an out-of-order queue.
    """
    axes = np.array(list(zip(strided.shape, strided.strides, strict=True)), np.int64)
    table = cl.Buffer(queue.context, cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR, hostbuf=axes)
    # A kernel of its own, since setting arguments is not thread-safe.
    kernel = cl.Kernel(program, "copy_strided")
    arguments: list[Any] = [memory_of(strided), np.int64(strided.offset), packed, np.int32(packs), table,
                            np.int32(len(axes)), np.int32(strided.dtype.itemsize)]
    for index, argument in enumerate(arguments):
        kernel.set_arg(index, argument)
    cl.enqueue_barrier(queue)
    cl.enqueue_nd_range_kernel(queue, kernel, (strided.size,), None)
    cl.enqueue_barrier(queue)
