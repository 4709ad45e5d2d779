import gc
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest

import clferry
from helpers import MIB, TIMEOUT, assert_same, blur, blurred, launch, random, row_sums, run_script, strict_counts

LAYOUTS = {
    "contiguous": lambda a: a,
    "transposed": lambda a: a.T,
    "reversed": lambda a: a[::-1],
    "every other row": lambda a: a[::2],
    "rows with gaps": lambda a: a[:, 3:-4],
    "short rows with gaps": lambda a: a[:, 3:9],
    "every other column": lambda a: a[:, ::2],
    "one axis": lambda a: a[5],
    "one strided axis": lambda a: a[:, 5],
    "three axes": lambda a: a.reshape(len(a), 3, -1).transpose(0, 2, 1),
    "broadcast": lambda a: np.broadcast_to(a[0], a.shape),
    "other byte order": lambda a: a.astype(">u4"),
    "unaligned": lambda a: np.frombuffer(b"x" + a.tobytes(), a.dtype, offset=1).reshape(a.shape),
}


@pytest.mark.parametrize("depth", [0, 2])
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_the_result_is_that_of_the_whole_array(devices, layout, depth):
    array = layout(random((101, 120)))
    result = clferry.map_overlap(blur(depth), array, depth, devices=devices, chunks=16)
    assert_same(result, blurred(array, depth))
    assert_same(array, layout(random((101, 120))))


def test_random_geometries(devices):
    rng = np.random.default_rng(5)
    for seed in range(25):
        rows, width, depth, chunks = (int(rng.integers(*span)) for span in ((1, 40), (1, 90), (0, 9), (1, 45)))
        array = random((rows, width), seed=seed)
        out = np.zeros_like(array) if seed % 2 else None
        result = clferry.map_overlap(blur(depth), array, depth, devices=devices, chunks=chunks, out=out)
        assert_same(result, blurred(array, depth))


@pytest.mark.parametrize("shape", [(7, 9), (600, 1000), (5 * MIB,), (2500, 2000)])
def test_the_defaults(shape):
    array, tiles = random(shape), []
    result = clferry.map_overlap(lambda tile: tiles.append(tile.nbytes) or blur(1)(tile), array, depth=1)
    assert_same(result, blurred(array, 1))
    assert max(tiles) < 17 * MIB


def test_large_transposed_arrays(devices):
    array = random((1000, 3000)).T
    assert_same(clferry.map_overlap(blur(3), array, 3, devices=devices), blurred(array, 3))


def test_pyopencls_own_operations():
    array = random((512, 1024), np.uint8)
    result = clferry.map_overlap(lambda tile: tile.astype(np.float32) * np.float32(0.5), array, chunks=256,
                                 out=np.empty(array.shape, np.float32))
    assert_same(result, array * np.float32(0.5))


def test_func_may_change_dtype_and_trailing_shape(devices):
    array = random((100, 30))
    for func, expected in [
        (row_sums, array.sum(1, np.uint64)),
        (lambda tile: tile.view(np.uint8).reshape(len(tile), 30, 4), array.view(np.uint8).reshape(100, 30, 4)),
        (lambda tile: tile[:, 3:20:2], array[:, 3:20:2]),
        (lambda tile: cl.array.empty(tile.queue, (len(tile), 0), np.int8), np.empty((100, 0), np.int8)),
    ]:
        for chunks in 32, None:
            assert_same(clferry.map_overlap(func, array, 1, devices=devices, chunks=chunks), expected)


@pytest.mark.parametrize("chunks", [None, 7])
@pytest.mark.parametrize("step", [1, -1])
def test_a_big_endian_field_that_is_an_array(step, chunks):
    """NumPy calls this dtype native."""
    records = random(40, [("position", ">u4", 3)])[::step]

    def func(tile):
        assert tile.dtype["position"].base.isnative
        return tile

    for out in None, np.empty_like(records), np.empty_like(records)[::-1]:
        result = clferry.map_overlap(func, records, 1, chunks=chunks, out=out)
        assert np.array_equal(result["position"], records["position"])


def test_a_result_with_an_offset(dev):
    def func(tile):
        padded = cl.array.empty(tile.queue, (len(tile) + 1, 30), tile.dtype)
        dev.write(padded[1:], dev.read(tile))
        return padded[1:]

    assert_same(clferry.map_overlap(func, random((100, 30)), 2, chunks=32), random((100, 30)))


@pytest.mark.parametrize("shape", [(), (0,), (0, 4), (4, 0), (1, 1)])
def test_arrays_without_rows_or_elements(shape):
    array = random(shape)
    assert_same(clferry.map_overlap(lambda tile: tile, array, 2), array)


def test_a_depth_beyond_the_array_has_no_limit():
    array = random(MIB // 2)
    for out in None, np.empty_like(array):
        assert_same(clferry.map_overlap(blur(1), array, MIB, out=out), blurred(array, 1))


def test_tiles_have_their_halo_and_no_more(dev):
    array, tiles = np.arange(10, dtype=np.uint32), []
    clferry.map_overlap(lambda tile: tiles.append(tile) or tile, array, 2, chunks=4, out=np.empty_like(array))
    assert [tile.get().tolist() for tile in tiles] == [[0, 1, 2, 3, 4, 5], [2, 3, 4, 5, 6, 7, 8, 9], [6, 7, 8, 9]]
    assert all(tile.queue == dev.queue and tile.offset == 0 and tile.flags.c_contiguous for tile in tiles)


@pytest.mark.parametrize("depth", [(2, 5), {0: 2, 1: 1}, {-2: 2}, np.int8(2)])
def test_a_depth_as_dask_takes_it(depth):
    assert_same(clferry.map_overlap(blur(2), random((50, 9)), depth, chunks=8), blurred(random((50, 9)), 2))


@pytest.mark.parametrize("depth", [0, 2])
def test_func_may_overwrite_its_tile(devices, dev, depth):
    array = dev.empty((256, 128), np.uint32)
    array[:] = random(array.shape)
    result = clferry.map_overlap(lambda tile: launch("blur", tile, tile), array, depth, devices=devices, chunks=32)
    assert_same(result, blurred(random(array.shape)))
    assert_same(array, random(array.shape))


def test_kept_tiles_and_results_keep_their_contents(queue):
    dev, array, kept = clferry.Device(queue), random((64, 1024)), []

    def func(tile):
        kept.append((tile, blur()(tile)))
        return kept[-1][1]

    clferry.map_overlap(func, array, devices=dev, chunks=8, out=np.empty_like(array))
    array[:] = 0
    clferry.map_overlap(blur(), array, devices=dev, chunks=8)
    dev.trim()
    del dev, array
    gc.collect()
    assert_same(np.concatenate([tile.get() for tile, _ in kept]), random((64, 1024)))
    assert_same(np.concatenate([result.get() for _, result in kept]), blurred(random((64, 1024))))


def test_a_results_memory_is_reused_only_after_its_last_view(dev):
    gc.collect()
    dev.trim()
    array = random((1024, 512))
    view = clferry.map_overlap(blur(), array)[5:].T.view(np.int32)
    address = view.ctypes.data - 5 * 2048
    other = clferry.map_overlap(blur(1), array, 1)
    assert_same(view, blurred(array)[5:].T.view(np.int32))
    del view
    assert other.ctypes.data != address == clferry.map_overlap(blur(), array).ctypes.data


OUTS = {name: LAYOUTS[name] for name in ("contiguous", "transposed", "reversed", "rows with gaps", "other byte order")}


@pytest.mark.parametrize("chunks", [16, None])
@pytest.mark.parametrize("layout", OUTS.values(), ids=OUTS)
def test_out_may_have_any_layout(devices, layout, chunks):
    whole = random((100, 120), seed=2)
    out = layout(whole)
    array = random(out.shape[::-1]).T
    assert clferry.map_overlap(blur(1), array, 1, devices=devices, chunks=chunks, out=out) is out
    assert np.array_equal(out, blurred(array, 1))
    out[:] = layout(random((100, 120), seed=2))
    assert_same(whole, random((100, 120), seed=2))


def test_in_place(devices):
    array = random((100, 120))
    clferry.map_overlap(blur(), array, devices=devices, chunks=16, out=array)
    assert_same(array, blurred(random((100, 120))))


def test_from_one_file_to_another(devices, tmp_path):
    random((2000, 1000)).tofile(tmp_path / "in")
    source = np.memmap(tmp_path / "in", np.uint32, "r", shape=(2000, 1000))
    out = np.memmap(tmp_path / "out", np.uint32, "w+", shape=source.shape)
    clferry.map_overlap(blur(2), source, 2, devices=devices, out=out).flush()
    assert_same(np.fromfile(tmp_path / "out", np.uint32).reshape(source.shape), blurred(random((2000, 1000)), 2))


@pytest.mark.strict
def test_an_array_larger_than_the_device():
    assert run_script("""
        array = random((20000, 2048))
        try:
            cl.array.to_device(clferry.default_device().queue, array)
        except cl.MemoryError:
            print("does not fit")
        result = clferry.map_overlap(lambda tile: tile, array, 2)
        print(np.array_equal(result, array))
        """, STRICT_MEMORY_LIMIT=str(128 * MIB)) == ["does not fit", "True"]


@pytest.mark.strict
def test_nvidias_driver_gets_lasting_lists_from_the_pool_of_tiles():
    assert run_script("""
        clferry.map_overlap(blur(1), random((64, 64)), 1, chunks=8)
        print(strict_counts().violations)
        """, STRICT_MODEL="nvidia", STRICT_KEEPS_LISTS="1", PYOPENCL_NO_CACHE="1") == ["0"]


def test_two_devices_both_take_part(pair):
    """Each device's first band waits for the other's, so no timing decides who gets work."""
    seen = {device.context: threading.Event() for device in pair}

    def func(tile):
        seen[tile.context].set()
        assert all(event.wait(TIMEOUT) for event in seen.values())
        return blur(1)(tile)

    array = random((512, 64))
    result = clferry.map_overlap(func, array, 1, devices=pair, chunks=8, out=np.empty_like(array))
    assert_same(result, blurred(array, 1))


def test_devices_may_be_named_in_any_way_and_are_opened_once(dev):
    for devices in dev.queue, [dev.context], dev.queue.device, 0, dev.queue.device.name:
        queues = []
        for _ in range(2):
            result = clferry.map_overlap(lambda tile, seen=queues: seen.append(tile.queue) or tile, [1, 2],
                                         devices=devices)
            assert result.tolist() == [1, 2]
        assert queues[0] == queues[1]


def test_an_out_of_order_queue(dev):
    queue = cl.CommandQueue(dev.context, properties=cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE)
    array = random((200, 100))
    result = clferry.map_overlap(lambda tile: blur(1)(blur(1)(tile)), array, 2, devices=queue, chunks=16)
    assert_same(result, blurred(blurred(array, 1), 1))


def test_func_may_work_on_a_queue_of_its_own(dev):
    other, array = cl.CommandQueue(dev.context), random((200, 100))

    def func(tile):
        return launch("blur", tile, cl.array.empty(other, tile.shape, tile.dtype), 1)

    assert_same(clferry.map_overlap(func, array, 1, chunks=64), blurred(array, 1))


def test_threads_and_queues_may_share_a_context_and_its_kernels(dev):
    second = clferry.Device(dev.context)

    def is_right(seed):
        array, devices = random((120, 40), seed=seed), [dev, second][:1 + seed % 2]
        return np.array_equal(clferry.map_overlap(blur(seed), array, seed, devices=devices, chunks=4),
                              blurred(array, seed))

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(is_right, range(8)))
    finally:
        sys.setswitchinterval(interval)


def test_func_may_call_map_overlap(dev):
    both = [dev, clferry.Device(dev.context)]

    def func(tile):
        return cl.array.to_device(tile.queue, clferry.map_overlap(blur(), tile.get(), devices=both, chunks=4))

    assert_same(clferry.map_overlap(func, random((40, 9)), devices=both, chunks=16), blurred(random((40, 9))))


@pytest.mark.parametrize("error", [ZeroDivisionError("mine"), StopIteration(), SystemExit(3), KeyboardInterrupt()],
                         ids=lambda error: type(error).__name__)
def test_an_exception_reaches_the_caller_and_stops_the_flow(devices, error):
    array, calls = random((400, 64)), []

    def failing(tile):
        calls.append(tile)
        if len(calls) >= 4:
            raise error
        return tile

    with pytest.raises(type(error)) as caught:
        clferry.map_overlap(failing, array.T.copy().T, 1, devices=devices, chunks=4)
    assert caught.value is error and len(calls) <= 5
    frames = traceback.TracebackException.from_exception(error, capture_locals=True).stack
    assert "failing" in [frame.name for frame in frames]
    assert_same(clferry.map_overlap(blur(1), array, 1, devices=devices, chunks=64), blurred(array, 1))


@pytest.mark.parametrize("count", [1, 2])
def test_ctrl_c_stops_it(count):
    """The signal comes once, from a func that goes on without fault. The flow is too long to end by itself."""
    assert run_script(f"""
        import itertools, signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        devices = [clferry.Device() for _ in range({count})]
        endless, out = (np.lib.stride_tricks.as_strided(np.zeros(1, np.uint32), (1 << 36,), (0,)) for _ in range(2))
        calls = itertools.count()

        def func(tile):
            if next(calls) == 5:
                os.kill(os.getpid(), signal.SIGINT)
            return tile

        try:
            clferry.map_overlap(func, endless, devices=devices, chunks=64, out=out)
        except KeyboardInterrupt:
            print("stopped")
        before = next(calls)
        array = random((64, 64))
        print(np.array_equal(clferry.map_overlap(lambda tile: tile, array, devices=devices, chunks=8), array))
        print(next(calls) - before)
        """) == ["stopped", "True", "1"]


def test_bad_arguments_and_results(dev, pair):
    array = random((40, 8))
    foreign = cl.array.empty(pair[1].queue, (1, 8), np.uint32)
    for error, words, func, options in [
        (TypeError, "must be callable", None, {}),
        (TypeError, "not ndarray", lambda tile: tile.get(), {}),
        (TypeError, "not NoneType", lambda tile: None, {}),
        (TypeError, "holds references", blur(), {"a": [None]}),
        (TypeError, "no mask", blur(), {"a": np.ma.array(array)}),
        (TypeError, "on a device already", blur(), {"a": foreign}),
        (TypeError, "integer", blur(), {"depth": 0.5}),
        (TypeError, "both sides", blur(), {"depth": {0: (1, 2)}}),
        (TypeError, "chunks must be one integer", blur(), {"chunks": (8, 8)}),
        (TypeError, "must be callable", array, {"a": blur()}),
        (TypeError, "must be a NumPy array", blur(), {"out": []}),
        (clferry.InvalidError, "those of the halo too", lambda tile: tile[1:-1], {"depth": 1}),
        (clferry.InvalidError, "those of the halo too", lambda tile: tile[:3], {"depth": 1}),
        (clferry.InvalidError, "int32", lambda tile: tile.view(np.int32) if len(tile) > 1 else tile, {}),
        (clferry.InvalidError, "another context", lambda tile: foreign, {}),
        (clferry.InvalidError, "0 or more", blur(), {"depth": -1}),
        (clferry.InvalidError, "2 axes", blur(), {"depth": (1, 1, 1)}),
        (clferry.InvalidError, "1 or more", blur(), {"chunks": 0}),
        (clferry.InvalidError, "from 1 to 16", blur(), {"devices": []}),
        (clferry.InvalidError, "twice|same", blur(), {"devices": [dev, dev]}),
        (clferry.InvalidError, "not the rows", blur(), {"out": np.empty((39, 8), np.uint32)}),
        (clferry.InvalidError, r"shape \(7,\)", blur(), {"out": np.empty((40, 7), np.uint32)}),
        (clferry.InvalidError, r"shape \(0,\)", blur(), {"out": np.empty((40, 0), np.uint32)}),
        (clferry.InvalidError, "read-only", blur(), {"out": np.broadcast_to(array[0], array.shape)}),
        (clferry.InvalidError, "overlaps", blur(), {"out": array, "depth": 1}),
        (clferry.InvalidError, "overlaps", blur(), {"out": array[::-1]}),
    ]:
        with pytest.raises(error, match=words):
            clferry.map_overlap(func, **{"a": array, "chunks": 8, **options})
    assert_same(array, random((40, 8)))


@pytest.mark.strict
def test_nothing_is_left_behind(pair):
    def work():
        clferry.map_overlap(blur(1), random((64, 64)).T, 1, devices=pair[:1], chunks=8)
        with pytest.raises(AttributeError):
            clferry.map_overlap(lambda tile: tile.absent, random((64, 64)), chunks=8, out=random((64, 64)))
        results = clferry.stream(blur(), [random((9, 9))] * 9)
        next(results), next(results)
        del results
        gc.collect()
        for device in pair:
            device.queue.finish()
            device.trim()
        return strict_counts().live_objects

    # The driver releases a few objects late, but a leak would grow in every round.
    counts = [work() for _ in range(12)]
    assert min(counts[-3:]) < counts[0] + 5
