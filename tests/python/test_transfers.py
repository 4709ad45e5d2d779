import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pyopencl.array
import pyopencl.tools
import pytest

import clferry
from helpers import MIB, TIMEOUT, assert_same, contents, random, run_script, strict_counts

VIEWS = {
    "contiguous": lambda a: a,
    "transposed": lambda a: a.T,
    "permuted": lambda a: a.transpose(1, 0, 2),
    "reversed": lambda a: a[::-1, :, ::-1],
    "every other element": lambda a: a[:, :, ::2],
    "rows with gaps": lambda a: a[:, :, 3:100],
    "box": lambda a: a[1:5, 2:9, 3:100],
    "box with odd pitches": lambda a: a[::2, ::7, 3:100],
    "column": lambda a: a[:, 3, 5],
    "one row": lambda a: a[2:3, 4:5],
    "no dimensions": lambda a: a[1, 2, 3, ...],
}


@pytest.mark.parametrize("offset", [0, 388, 5])
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_buffer_gets_the_elements_in_c_order_and_nothing_else_changes(dev, make_buffer, view, offset):
    array = view(random((6, 20, 128)))
    expected = random(offset + array.nbytes + 9, np.uint8, seed=2)
    buffer = make_buffer(expected)
    dev.write(buffer, array, offset)
    expected[offset:offset + array.nbytes] = np.frombuffer(array.tobytes(), np.uint8)
    assert_same(contents(dev.queue, buffer), expected)

    whole, wanted = random((6, 20, 128), seed=3), random((6, 20, 128), seed=3)
    view(wanted)[...] = array
    out = view(whole)
    assert dev.read(buffer, out, offset=offset) is out
    assert_same(whole, wanted)


@pytest.mark.parametrize("view", [lambda a: a, lambda a: a.T, lambda a: a[:, 8:-8], lambda a: a[:, ::-1]])
def test_large_arrays(dev, view):
    array = view(random((3, 5 * MIB // 4)))
    buffer = cl.Buffer(dev.context, 0, array.nbytes)
    dev.write(buffer, array)
    assert_same(contents(dev.queue, buffer).view(np.uint32).reshape(array.shape), array)
    assert_same(dev.read(buffer, view(np.zeros((3, 5 * MIB // 4), np.uint32))), array)


@pytest.mark.parametrize("dtype", ["u1", "f2", ">i4", "c16", "M8[s]", "S5", [("a", "u1"), ("b", "f8")]])
def test_every_dtype_moves_as_it_is(dev, dtype):
    array = random(100, dtype)[::2]
    buffer = cl.Buffer(dev.context, 0, array.nbytes)
    dev.write(buffer, array)
    assert contents(dev.queue, buffer).tobytes() == array.tobytes()
    assert_same(dev.read(buffer, np.zeros(50, dtype)), array)


@pytest.mark.parametrize("make", ["numpy", "pinned", "from bytes"])
@pytest.mark.parametrize("call", ["read", "small map_overlap", "map_overlap"])
def test_a_view_of_some_fields_keeps_the_others(dev, make_buffer, make, call):
    dtype = np.dtype([("x", "u4"), ("y", "u4"), ("z", "u4")])
    records = {"numpy": np.empty(50, dtype), "pinned": dev.empty(50, dtype), "from bytes": random(50, dtype)}[make]
    records["y"] = 7
    source = random(50, dtype, seed=2)
    if call == "read":
        dev.read(make_buffer(source), records[["x", "z"]])
    else:
        clferry.map_overlap(lambda tile: tile, source[["x", "z"]], out=records[["x", "z"]],
                            chunks=8 if call == "map_overlap" else None)
    source["y"] = 7
    assert_same(records, source)


def test_padded_records_move_whole(dev, make_buffer):
    """The padding shows that no slower copy, field by field, was made."""
    source = random(50, np.dtype([("flag", "u1"), ("value", "u8")], align=True))
    for out in np.zeros(50, source.dtype), dev.empty(60, source.dtype)[10:]:
        dev.read(make_buffer(source.view("u1")), out)
        assert_same(out.view("u1"), source.view("u1"))


def test_broadcast_arrays_bytes_and_lists(dev):
    buffer = cl.Buffer(dev.context, 0, 4096)
    for source in np.broadcast_to(random(128), (8, 128)), b"\0ab\0\0", bytearray(b"cd"), [1.5, 2.5]:
        expected = np.asarray(source).tobytes()
        dev.write(buffer, source)
        assert contents(dev.queue, buffer, len(expected)).tobytes() == expected


def test_an_offset_may_be_a_narrow_integer(dev, make_buffer):
    buffer, data = make_buffer(np.zeros(400, "u1")), random(400, "u1")[::2]
    dev.write(buffer, data, np.uint8(200))
    assert_same(contents(dev.queue, buffer)[200:], data)


def test_an_empty_array_moves_nothing(dev, make_buffer):
    buffer = make_buffer(random(4))
    dev.write(buffer, np.empty((0, 3)))
    assert dev.read(buffer, np.empty((3, 0))).shape == (3, 0)
    assert_same(contents(dev.queue, buffer).view(np.uint32), random(4))
    assert_same(dev.read(cl.array.empty(dev.queue, (0, 3), np.int8)), np.empty((0, 3), np.int8))


DEVICE_VIEWS = {
    "whole": lambda a: a,
    "with an offset": lambda a: a[2:4],
    "transposed": lambda a: a.transpose((2, 0, 1)),
    "box": lambda a: a[1:5, 2:9, 3:100],
    "steps": lambda a: a[::2, :, ::-3],
}


@pytest.mark.parametrize("view", DEVICE_VIEWS.values(), ids=DEVICE_VIEWS)
def test_a_device_array_gets_the_same_elements(dev, view):
    expected = random((6, 20, 128))
    whole = cl.array.to_device(dev.queue, expected)
    assert_same(dev.read(view(whole)), view(expected))
    view(expected)[...] = new = np.asfortranarray(random(view(expected).shape, seed=2))
    dev.write(view(whole), new)
    assert_same(whole.get(), expected)


def test_pooled_buffers_and_sub_buffers(dev):
    data = random(256)
    pooled = pyopencl.tools.MemoryPool(pyopencl.tools.ImmediateAllocator(dev.queue))(1024)
    parent = cl.Buffer(dev.context, 0, 8192)
    for buffer in pooled, parent.get_sub_region(4096, 1024):
        dev.write(buffer, data)
        assert_same(contents(dev.queue, buffer, 1024).view(np.uint32), data)


def test_a_device_array_of_another_queue_is_waited_for(dev):
    other = cl.CommandQueue(dev.context)
    array = cl.array.to_device(other, np.zeros(1000, np.uint32))
    pending = cl.enqueue_copy(other, array.data, random(1000), is_blocking=False)
    assert_same(dev.read(array), random(1000))
    assert pending.command_execution_status == cl.command_execution_status.COMPLETE


def test_a_memory_mapped_file(dev, tmp_path):
    data = random(MIB)
    data.tofile(tmp_path / "in")
    buffer = cl.Buffer(dev.context, 0, data.nbytes)
    dev.write(buffer, np.memmap(tmp_path / "in", np.uint32, "r"))
    dev.read(buffer, np.memmap(tmp_path / "out", np.uint32, "w+", shape=MIB)).flush()
    assert_same(np.fromfile(tmp_path / "out", np.uint32), data)


@pytest.mark.parametrize("view", [lambda a: a[0], lambda a: a[:, ::2]], ids=["contiguous", "packed in pieces"])
def test_passing_the_end_is_refused_with_nothing_changed(dev, make_buffer, view):
    array = view(random((2, 2 * MIB)))
    before = random(array.nbytes - 1, np.uint8, seed=2)
    buffer = make_buffer(before)
    for transfer in dev.write, dev.read:
        with pytest.raises(clferry.OutOfRangeError, match=f"passes the end of the {len(before)}-byte buffer"):
            transfer(buffer, array)
    assert_same(contents(dev.queue, buffer), before)
    assert_same(array, view(random((2, 2 * MIB))))


def test_bad_arguments(dev, pair):
    buffer, data = cl.Buffer(dev.context, 0, 64), np.zeros(4)
    elements = cl.array.empty(dev.queue, 4, np.float64)
    for error, words, call in [
        (TypeError, "expected a pyopencl.Buffer", lambda: dev.write(data, buffer.size)),
        (TypeError, "`array` or `data`", lambda: dev.write(dev.buffer(4), data)),
        (TypeError, "on a device already", lambda: dev.write(buffer, elements)),
        (TypeError, "takes the target, then", lambda: dev.write(data, buffer)),
        (TypeError, "holds references", lambda: dev.write(buffer, np.array([None]))),
        (TypeError, "holds references", lambda: dev.read(buffer, np.array([None, None, None])[::2])),
        (TypeError, "must be a NumPy array", lambda: dev.read(buffer, [0])),
        (TypeError, "integer", lambda: dev.write(buffer, data, 1.5)),
        (ValueError, "read-only", lambda: dev.read(buffer, np.broadcast_to(data, (2, 4)))),
        (clferry.OutOfRangeError, "negative", lambda: dev.write(buffer, data, -1)),
        (clferry.InvalidError, "shape", lambda: dev.write(elements, np.zeros(5))),
        (clferry.InvalidError, "float32", lambda: dev.read(elements, np.zeros(4, np.float32))),
        (clferry.InvalidError, "slice the device array", lambda: dev.write(elements, data, 8)),
        (clferry.InvalidError, "another context", lambda: pair[1].write(buffer, data)),
        (clferry.InvalidError, "another context", lambda: pair[1].read(elements[::2])),
        (clferry.NoDeviceError, 'matches "no such device"', lambda: clferry.Device("no such device")),
        (clferry.InvalidError, "negative", lambda: clferry.Device(dev.queue, pool_bytes=-1)),
        (TypeError, "not Buffer", lambda: clferry.Device(buffer)),
        (TypeError, "belongs to one process", lambda: pickle.dumps(dev)),
    ]:
        with pytest.raises(error, match=words):
            call()


@pytest.mark.parametrize("allocator", ["None", "cl.tools.MemoryPool(cl.tools.ImmediateAllocator(dev.queue))"],
                         ids=["plain", "pooled"])
def test_a_released_buffer_is_refused(allocator):
    """In a process of its own, since the driver may crash on the dead handle."""
    assert run_script(f"""
        dev, data = clferry.default_device(), random((8, 8))
        elements = cl.array.to_device(dev.queue, data, allocator={allocator})
        buffer = elements.data
        other = cl.Buffer.from_int_ptr(buffer.int_ptr)
        buffer.release()
        assert_same(dev.read(other, np.empty_like(data)), data)
        other.release()
        for call in (lambda: dev.write(buffer, data), lambda: dev.read(buffer, data), lambda: dev.read(other, data),
                     lambda: dev.write(buffer, data.T), lambda: dev.read(buffer, data[0], offset=4),
                     lambda: dev.write(elements, data), lambda: dev.read(elements[:, ::2]),
                     lambda: clferry.map_overlap(lambda tile: elements, data),
                     lambda: clferry.map_overlap(lambda tile: elements[:4], data, chunks=4, out=data.copy()),
                     lambda: list(clferry.stream(lambda tile: elements[:, ::2], [data]))):
            try:
                call()
            except clferry.InvalidError as error:
                print("release()" in str(error))
        try:
            buffer.release()
        except cl.LogicError:
            print("PyOpenCL's own error")
        """) == ["True"] * 10 + ["PyOpenCL's own error"]


def test_an_error_can_go_to_another_process(dev):
    with pytest.raises(clferry.Error) as caught:
        dev.write(cl.Buffer(dev.context, 0, 1), np.zeros(1))
    caught.value.cl_code = -5
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy), copy.cl_code) == (clferry.OutOfRangeError, str(caught.value), -5)


def test_every_kind_of_source_opens_a_device(dev):
    device = dev.queue.device
    assert clferry.Device(dev.queue).queue == dev.queue
    assert clferry.Device(dev.context).context == dev.context
    for source in device, 0, device.name, None:
        assert clferry.Device(source).queue.device == device
    assert clferry.Device(dev.queue, copy_threads=3).info().copy_threads == 3


def test_the_device_outlives_the_callers_queue(dev):
    with cl.CommandQueue(dev.context) as queue:
        joined = clferry.Device(queue)
    del queue
    array = cl.array.empty(joined.queue, 9, np.uint32)
    joined.write(array, random(9))
    assert_same(array.get(), random(9))


def test_the_counts_say_what_has_moved(dev):
    fresh = clferry.Device(dev.queue)
    fresh.write(cl.Buffer(dev.context, 0, 4096), random(1024))
    info = fresh.info()
    assert (info.name, info.direct_bytes, info.staged_bytes) == (dev.queue.device.name.strip(), 4096, 0)


def test_other_threads_run_during_a_wait(dev, make_buffer):
    """With this interval, the main thread gets the GIL back only if the read gives it up."""
    waiting = clferry.Device(dev.context)
    buffer, out = make_buffer(random(16)), np.zeros(16, np.uint32)
    gate = cl.UserEvent(dev.context)
    cl.enqueue_marker(waiting.queue, wait_for=[gate])
    reader = threading.Thread(target=waiting.read, args=(buffer, out))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(10 * TIMEOUT)
    try:
        reader.start()
        assert reader.is_alive() and not out.any()
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)
        sys.setswitchinterval(interval)
    reader.join()
    assert_same(out, random(16))


def test_threads_share_a_device(dev):
    def round_trip(seed):
        data = random((300, 1000), seed=seed)[:, ::1 + seed % 2]
        buffer = cl.Buffer(dev.context, 0, data.nbytes)
        dev.write(buffer, data)
        return np.array_equal(dev.read(buffer, np.empty_like(data)), data)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(round_trip, range(16)))


@pytest.mark.strict
def test_a_box_moves_without_its_gaps(dev):
    box = random((64, 1024))[:, :100]
    buffer = cl.Buffer(dev.context, 0, box.nbytes)
    before = strict_counts().moved_bytes
    dev.write(buffer, box)
    assert strict_counts().moved_bytes - before == box.nbytes


@pytest.mark.strict
def test_a_device_that_has_packed_an_array_leaves_no_context_behind():
    assert run_script("""
        before = strict_counts().live_objects
        dev = clferry.Device()
        dev.read(cl.array.to_device(dev.queue, random(8))[::2])
        del dev
        print(strict_counts().live_objects - before)
        """) == ["0"]
