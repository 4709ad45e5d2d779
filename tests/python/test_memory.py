import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pytest

import clferry
from helpers import MIB, assert_same, blur, blurred, launch, random, strict_counts

multiarray = (np._core if np.__version__ >= "2" else np.core).multiarray


def test_empty_is_like_numpys(dev):
    for shape, dtype in (5, float), ((3, 4), "u1"), ((), "c8"), ([2, 0], "i2"), (np.int64(3), "2f4"):
        array, wanted = dev.empty(shape, dtype), np.empty(shape, dtype)
        assert (array.shape, array.dtype, array.flags.writeable) == (wanted.shape, wanted.dtype, True)
        assert array.flags.c_contiguous and array.flags.aligned


def test_empty_refuses_what_cannot_be(dev):
    with pytest.raises(ValueError, match="negative"):
        dev.empty((-1, -1))
    with pytest.raises(TypeError, match="holds references"):
        dev.empty(3, object)
    with pytest.raises(TypeError, match="integer"):
        dev.empty(2.5)
    with pytest.raises(clferry.NoMemoryError):
        dev.empty(1 << 60, "u1")


def test_a_view_of_pinned_memory_outlives_its_array_and_device():
    dev = clferry.Device()
    array = dev.empty((4, MIB), np.uint32)
    array[:] = random((4, MIB))
    view = array[1:].T
    del array
    dev.empty((4, MIB), np.uint32).fill(0)
    dev.trim()
    del dev
    gc.collect()
    assert_same(view, random((4, MIB))[1:].T)


def test_freed_memory_goes_to_the_pool_until_trim(queue):
    dev = clferry.Device(queue)
    array = dev.empty(4 * MIB, "u1")
    before = dev.info().pooled_bytes
    del array
    assert dev.info().pooled_bytes >= before + 4 * MIB
    dev.trim()
    assert dev.info().pooled_bytes == 0


@pytest.mark.strict
def test_the_driver_sees_pinned_memory(queue):
    dev = clferry.Device(queue, pin_cache_bytes=1)
    buffer = cl.Buffer(dev.context, 0, MIB)

    def pageable_bytes(array):
        before = strict_counts().pageable_bytes
        cl.enqueue_copy(queue, buffer, array)
        return strict_counts().pageable_bytes - before

    with dev.pinned():
        made, grown = np.ones(MIB, "u1"), np.ones(8, "u1")
    grown.resize(MIB, refcheck=False)
    arrays = dev.empty(MIB, "u1"), made, grown, np.ones(MIB, "u1")
    assert [pageable_bytes(array) for array in arrays] == [0, 0, 0, MIB]


def test_pinned_applies_to_its_block_and_thread(dev):
    def handler():
        return multiarray.get_handler_name(np.empty(5000))

    with pytest.raises(KeyError), dev.pinned(), ThreadPoolExecutor(1) as pool:
        with dev.pinned():
            pass
        assert (handler(), pool.submit(handler).result()) == ("clferry", "default_allocator")
        raise KeyError
    assert handler() == "default_allocator"


def test_pinned_arrays_are_zeroed_resized_and_freed(queue):
    dev = clferry.Device(queue)
    with dev.pinned():
        np.ones(MIB)
        assert dev.info().pooled_bytes >= 8 * MIB
        assert not np.zeros(MIB).any()
        assert_same(np.fromiter(iter(range(50000)), np.int64), np.arange(50000))
        with pytest.raises(MemoryError):
            np.empty(1 << 60, "u1")
        array = random(3000).copy()
    del dev
    gc.collect()
    for size in 100000, 2000, 10, 20, 5000:
        kept = array[:size].copy()
        array.resize(size, refcheck=False)
        assert_same(array[:len(kept)], kept)


@pytest.mark.parametrize("use", ["reused", "stream_in", "stream_out", "stream_both", "resident"])
def test_kernels_and_views_take_turns(dev, use):
    source, target = (dev.buffer((300, 50), np.uint32, use=use) for _ in range(2))
    arrays = source.array, target.array
    for seed in range(6):
        data = random((300, 50), seed=seed)
        with source.map("w") as view:
            view[:] = data
        with source as view:
            view[3] = data[3] = 7
        launch("blur", *arrays, 1)
        with target.map("r") as view:
            assert not view.flags.writeable
            assert_same(view, blurred(data, 1))


@pytest.mark.strict
def test_a_map_moves_only_what_its_mode_needs(dev):
    buffer = dev.buffer(MIB, "u1")
    moved = []
    for mode in "w", "r", "rw":
        before = buffer.info().copied_bytes
        with buffer.map(mode):
            pass
        moved.append(buffer.info().copied_bytes - before)
    assert moved == [MIB, MIB, 2 * MIB]


def test_a_view_that_outlives_its_map_and_buffer_has_memory_of_its_own(queue):
    dev = clferry.Device(queue, pool_bytes=1)
    buffer = dev.buffer(16 * MIB, np.uint32)
    with buffer as view:
        part = view[1:]
    with pytest.raises(ValueError, match="read-only"):
        view[0] = 1
    del buffer, view
    gc.collect()
    dev.trim()
    part[:] = 5
    dev.empty(16 * MIB, np.uint32).fill(6)
    assert (part == 5).all()


def test_a_device_array_outlives_its_buffer(queue):
    dev = clferry.Device(queue)
    data = random((1024, 1024))
    buffer = dev.buffer(data.shape, data.dtype)
    with buffer as view:
        view[:] = data
    array = buffer.array
    del buffer, view
    gc.collect()
    queue.finish()
    dev.empty(data.shape, data.dtype).fill(0)
    assert_same(blur(1)(array).get(), blurred(data, 1))


def test_a_buffers_memory_is_freed(queue):
    dev = clferry.Device(queue)
    addresses = set()
    for _ in range(20):
        buffer = dev.buffer(MIB, np.uint32)
        with buffer as view:
            addresses.add(view.ctypes.data)
        array = buffer.array
        queue.finish()
        del buffer, view, array
    assert len(addresses) < 10


def test_misuse_of_a_buffer(dev):
    buffer = dev.buffer(4, np.uint32)
    with pytest.raises(KeyError), buffer as view:
        view[:] = 3
        with pytest.raises(clferry.InvalidError, match="mapped already"), buffer:
            pass
        with pytest.raises(clferry.InvalidError, match="kernels cannot use it"):
            buffer.array.get()
        raise KeyError
    assert buffer.array.get().tolist() == [3] * 4
    with pytest.raises(clferry.InvalidError, match="r, w, rw"), buffer.map("x"):
        pass
    with pytest.raises(clferry.InvalidError, match="stream_in"):
        dev.buffer(4, use="often")


def test_a_buffers_view_and_array_agree_on_a_dtype_with_axes(dev):
    buffer = dev.buffer(5, "3u4")
    with buffer as view:
        view[:] = random((5, 3))
    assert_same(dev.read(buffer.array), random((5, 3)))


def test_an_empty_buffer(dev):
    buffer = dev.buffer((0, 3))
    with buffer as view:
        assert view.shape == (0, 3)
    assert buffer.array.shape == (0, 3)
