import gc
import itertools
import threading
import weakref

import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest

import clferry
from helpers import TIMEOUT, assert_same, blur, blurred, random, row_sums


def frames(*shapes):
    return [random(shape, seed=seed) for seed, shape in enumerate(shapes)]


def assert_all_same(actual, expected):
    for one, other in zip(actual, expected, strict=True):
        assert_same(one, other)


@pytest.mark.parametrize("in_flight", [None, 1, 5])
def test_results_come_in_order_and_stay_valid(devices, in_flight):
    items = frames(*[(40, 50)] * 20, (7, 50))
    results = list(clferry.stream(blur(1), items, devices=devices, in_flight=in_flight))
    assert_all_same(results, [blurred(item, 1) for item in items])


def test_large_items(devices):
    items = frames(*[(700, 1000)] * 5, (1, 1000))
    assert_all_same(clferry.stream(row_sums, items, devices=devices), [item.sum(1, np.uint64) for item in items])


def test_items_of_any_shape_and_layout(devices):
    items = [np.empty((0, 3)), *frames((4, 5), (4, 5), (90, 80), (3,), (), (0,), (100, 100)), random((30, 20)).T,
             random(50, np.int16)[::-2], random(9).astype(">u4")]
    expected = [item.astype(item.dtype.newbyteorder("=")) for item in items]
    assert_all_same(clferry.stream(lambda tile: tile, items, devices=devices), expected)


def test_results_of_any_size(devices):
    lengths = [4, 2, 0, 300, 300, 5, 300, 300, 300, 300, 300, 300, 900, 1]

    def func(tile):
        return cl.array.to_device(tile.queue, random(int(tile.get()[0])))

    results = clferry.stream(func, [np.array([length]) for length in lengths], devices=devices)
    assert_all_same(results, [random(length) for length in lengths])


def test_the_source_may_reuse_its_memory(devices):
    items, frame = frames(*[(10, 10)] * 12), np.empty((10, 10), np.uint32)

    def source():
        for frame[:] in items:
            yield frame

    results = []
    for result in clferry.stream(blur(), source(), devices=devices, in_flight=2):
        results.append(result)
        frame[:] = 0
    assert_all_same(results, map(blurred, items))


def test_in_flight_may_pass_the_librarys_limit():
    assert_all_same(clferry.stream(lambda tile: tile, random((70, 4)), in_flight=1000), random((70, 4)))


def test_no_items():
    assert list(clferry.stream(blur(), [])) == []


def test_it_reads_ahead_only_as_far_as_it_has_slots(devices):
    taken = itertools.count()
    results = clferry.stream(lambda tile: tile, (np.array([number]) for number in taken), devices=devices, in_flight=3)
    assert [int(result[0]) for result in itertools.islice(results, 10)] == list(range(10))
    results.close()
    assert 10 <= next(taken) <= 13


@pytest.mark.parametrize("culprit", ["func", "source", "item"])
def test_an_exception_comes_after_the_earlier_results(devices, culprit):
    def source():
        for number in range(20):
            if number == 6 and culprit == "source":
                raise TypeError("references")
            yield np.array([None if number == 6 and culprit == "item" else number])

    def func(tile):
        if tile.get()[0] == 6:
            raise TypeError("references")
        return tile

    results = []
    with pytest.raises(TypeError, match="references"):
        for result in clferry.stream(func, source(), devices=devices, in_flight=4):
            results.append(int(result[0]))
    assert results == list(range(6))


def test_a_keyboard_interrupt_ends_it(devices):
    def func(tile):
        if tile.get()[0] == 3:
            raise KeyboardInterrupt
        return tile

    with pytest.raises(KeyboardInterrupt):
        list(clferry.stream(func, ([number] for number in itertools.count()), devices=devices))


def test_an_abandoned_stream_in_a_cycle_is_collected(devices):
    class Player:
        def process(self, tile):
            return tile

    player = Player()
    player.results = clferry.stream(player.process, itertools.repeat(random(4)), devices=devices, in_flight=1)
    assert_all_same(itertools.islice(player.results, 3), [random(4)] * 3)
    has_ended = threading.Event()
    weakref.finalize(player, has_ended.set)
    del player
    # A stage that is running holds it.
    assert any(gc.collect() >= 0 and has_ended.wait(0.1) for _ in range(10 * TIMEOUT))


def test_a_stream_may_be_closed_from_within_a_func(pair):
    """As the garbage collector may do. The stream's own stages may be waiting for that func to end."""
    results = clferry.stream(lambda tile: tile, itertools.repeat(random(4)), devices=pair)
    assert_all_same(itertools.islice(results, 5), [random(4)] * 5)
    assert_same(clferry.map_overlap(lambda tile: results.close() or tile, random(4)), random(4))
    assert list(results) == []


def test_a_func_may_advance_a_stream(dev):
    items = random((6, 4, 4))
    results, taken = clferry.stream(blur(), items), []
    clferry.map_overlap(lambda tile: taken.extend(itertools.islice(results, 4)) or tile, random(4))
    assert_all_same([*taken, *results], [blurred(item) for item in items])


def test_a_func_may_advance_only_its_own_stream_on_two_devices(pair):
    """An older one would wait for that func's turn to end."""
    def make():
        return clferry.stream(lambda tile: tile, random((6, 4)), devices=pair)

    clferry.map_overlap(lambda tile: assert_all_same(make(), random((6, 4))) or tile, random(4))
    older = make()
    with pytest.raises(clferry.InvalidError, match="take turns"):
        clferry.map_overlap(lambda tile: list(older), random(4))


def test_a_big_endian_result_is_refused():
    with pytest.raises(clferry.InvalidError, match="native byte order"):
        list(clferry.stream(lambda tile: tile.view(">u4"), random((3, 4))))


def test_bad_arguments_are_refused_at_once():
    with pytest.raises(TypeError, match="not iterable"):
        clferry.stream(blur(), 3)
    with pytest.raises(clferry.InvalidError, match="in_flight"):
        clferry.stream(blur(), [], in_flight=0)
