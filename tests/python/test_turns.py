"""Functions on one context take turns. A test that could deadlock has a process of its own."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

import clferry
from helpers import assert_same, random, run_script

SET_UP = """
import clferry, time
from concurrent.futures import ThreadPoolExecutor
clferry._turns.POLL_SECONDS, clferry._turns.STALL_SECONDS = 0.02, 0.5
dev, pool = clferry.default_device(), ThreadPoolExecutor(2)
def inner(tile):
    return tile
"""


@pytest.mark.parametrize("flow", ["clferry.map_overlap(inner, data, devices=devices, chunks=4, out=data.copy())",
                                  "list(clferry.stream(inner, data, devices=devices))"], ids=["map_overlap", "stream"])
@pytest.mark.parametrize("count", [1, 2])
def test_a_func_that_waits_for_another_threads_flow_gets_an_exception(flow, count):
    message, is_usable = run_script(f"""
        devices, data = [dev, clferry.Device(dev.context)][:{count}], random((16, 4))

        def outer(tile):
            pool.submit(lambda: {flow}).result()

        try:
            {flow.replace("inner", "outer")}
        except clferry.InvalidError as error:
            print(error)
        print(np.array_equal(pool.submit(lambda: {flow}).result(), data))
        """, SET_UP)
    assert "'inner' waits for the func 'outer'" in message and "has slept" in message and is_usable == "True"


def test_a_func_that_polls_for_another_threads_flow_gets_an_exception():
    [message] = run_script("""
        clferry._turns.STALL_SECONDS, clferry._turns.LONGEST_TURN_SECONDS = 10 * TIMEOUT, 0.5

        def outer(tile):
            flow = pool.submit(clferry.map_overlap, inner, [1])
            while not flow.done():
                time.sleep(0.001)
            print(flow.exception())
            return tile

        clferry.map_overlap(outer, [1])
        """, SET_UP)
    assert "'inner' waits for the func 'outer'" in message and "has not returned" in message


def test_two_funcs_that_run_flows_on_each_others_context_end():
    assert run_script("""
        other, both_have_begun = clferry.Device(), threading.Barrier(2)

        def work(first, second):
            def outer(tile):
                both_have_begun.wait()
                clferry.map_overlap(inner, [1], devices=second)
                return tile
            clferry.map_overlap(outer, [1], devices=first)

        flows = pool.submit(work, dev, other), pool.submit(work, other, dev)
        print({type(error).__name__ for flow in flows if (error := flow.exception())})
        """, SET_UP) == ["{'InvalidError'}"]


def test_a_func_may_wait_for_a_flow_on_another_context(pair):
    with ThreadPoolExecutor(1) as pool:
        def func(tile):
            assert_same(pool.submit(clferry.map_overlap, lambda tile: tile, random(4), devices=pair[1]).result(),
                        random(4))
            return tile

        assert_same(clferry.map_overlap(func, random(4), devices=pair[0]), random(4))


SLOW_WORK = {
    "computes": "compute(seconds)",
    "has a command on its queue": "gate = cl.UserEvent(tile.context); cl.enqueue_marker(tile.queue, wait_for=[gate]); "
                                  "threading.Event().wait(seconds); gate.set_status(0)",
    "waits for no thread": "time.sleep(seconds)",
    "waits for its own flow": "clferry.map_overlap(lambda tile: compute(seconds / 2) or tile, data, chunks=1, "
                              "devices=[dev, second], out=data)",
}


@pytest.mark.parametrize("work", SLOW_WORK.values(), ids=SLOW_WORK)
def test_a_slow_func_keeps_its_turn_and_fails_no_other(work):
    assert run_script(f"""
        second, has_begun = clferry.Device(dev.context), threading.Event()
        data, seconds = random(2), 3 * clferry._turns.STALL_SECONDS

        def compute(seconds):
            end = time.monotonic() + seconds
            while time.monotonic() < end:
                pass

        def slow(tile):
            has_begun.set()
            {work}
            print("slow")
            return tile

        flow = pool.submit(clferry.map_overlap, slow, [1], devices=dev)
        assert has_begun.wait(TIMEOUT)
        clferry.map_overlap(lambda tile: print("next") or tile, [1], devices=second)
        flow.result()
        """, SET_UP) == ["slow", "next"]


def test_a_func_never_fails_its_own_flow():
    assert run_script("""
        clferry._turns.LONGEST_TURN_SECONDS = clferry._turns.STALL_SECONDS
        data, delays = random((16, 4)), [0, 3 * clferry._turns.STALL_SECONDS]

        def slow(tile):
            threading.Event().wait(delays.pop() if delays else 0)
            return tile

        result = clferry.map_overlap(slow, data, devices=[dev, clferry.Device(dev.context)], chunks=4, out=data + 1)
        print(np.array_equal(result, data))
        """, SET_UP) == ["True"]


def test_a_turn_does_not_trust_get_ident_which_gevent_replaces(monkeypatch):
    monkeypatch.setattr(clferry._turns, "threading", SimpleNamespace(get_ident=lambda: 8, RLock=threading.RLock))
    assert_same(clferry.map_overlap(lambda tile: tile, random(4)), random(4))


def test_each_func_finds_out_for_itself_whether_two_devices_pay():
    """A func's first run is shared, however often another has run. Each device waits here for the other."""
    assert run_script("""
        devices, data = [dev, clferry.Device()], random((clferry._overlap.SMALL_ARRAY_BYTES // 1024, 512))
        out = data + 1
        for _ in range(8):
            assert_same(clferry.map_overlap(lambda tile: tile, data, devices=devices, out=out), data)
        contexts, both_have_come = set(), threading.Event()

        def meet(tile):
            contexts.add(tile.context)
            if len(contexts) == 2:
                both_have_come.set()
            assert both_have_come.wait(TIMEOUT / 2)
            return tile

        print(np.array_equal(clferry.map_overlap(meet, data, devices=devices, out=out), data))
        """, SET_UP, CLFERRY_IGNORE_LOAD="0") == ["True"]
