"""Fork and exit, each in a process of its own."""

import pytest

from helpers import run_script


def test_the_child_of_a_fork_gets_errors_keeps_its_arrays_and_exits():
    assert run_script("""
        import itertools, warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # of a fork with threads
        dev = clferry.default_device()
        data = random((1024, 512))
        result = clferry.map_overlap(lambda tile: tile, data)
        buffer, pinned = dev.buffer(4), dev.empty(1 << 20)
        elements = buffer.array
        results = clferry.stream(lambda tile: tile, itertools.repeat(data[0]), devices=[dev, clferry.Device()])
        next(results), next(results)
        with dev.pinned():
            made = np.ones(1 << 20)
            child = os.fork()
            fresh = np.ones(1 << 20)
        if not child:
            for call in (clferry.Device, dev.info, dev.trim, lambda: dev.read(elements), lambda: dev.empty(4),
                         lambda: dev.buffer(4), buffer.__enter__, lambda: clferry.map_overlap(abs, data),
                         lambda: list(results)):
                try:
                    call()
                    print("not refused:", call)
                except clferry.UnsupportedError as error:
                    assert "fork" in str(error)
            print(np.array_equal(result, data), fresh.sum() == 1 << 20)
            clferry._native.leak(elements)  # PyOpenCL's own objects are not safe to release here
            del buffer, pinned, made, results
            sys.exit(7)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        result = clferry.map_overlap(lambda tile: tile, data)
        print(np.array_equal(next(results), data[0]), np.array_equal(result, data))
        """) == ["True True", "7", "True True"]


def test_a_fork_before_the_first_device_is_harmless():
    assert run_script("""
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()
        if child:
            assert os.waitpid(child, 0)[1] == 0
        print(clferry.map_overlap(lambda tile: tile, [1, 2]))
        """) == ["[1 2]", "[1 2]"]


def test_exit_with_everything_still_open():
    assert run_script("""
        import itertools
        devices = [clferry.Device(), clferry.Device()]
        streams = [clferry.stream(lambda tile: tile, itertools.repeat(random(1 << 16)), devices=devices[:count])
                   for count in (1, 2)]
        print([len(list(itertools.islice(results, 3))) for results in streams])
        mapped, kept = devices[0].buffer(1 << 20), devices[0].buffer(1 << 20).array
        view, pinned = mapped.__enter__(), devices[1].empty(1 << 20)
        block = devices[0].pinned()
        block.__enter__()
        made = np.ones(1 << 20)
        sys.exit(5)
        """, status=5) == ["[3, 3]"]


@pytest.mark.parametrize("work", [
    "clferry.map_overlap(func, data.T, 1, devices=devices[0], chunks=4)",
    "clferry.map_overlap(func, data, 1, devices=devices, chunks=4)",
    "clferry.map_overlap(func, data[:9], devices=devices[0])",
    "list(clferry.stream(func, data, devices=devices))",
    "devices[0].write(buffer, data), has_begun.set()",
])
def test_exit_while_a_daemon_thread_works(work):
    assert run_script(f"""
        devices, data, has_begun = [clferry.Device(), clferry.Device()], random((1024, 1024)), threading.Event()
        buffer = cl.Buffer(devices[0].context, 0, data.nbytes)

        def func(tile):
            if len(tile) > 3:
                has_begun.set()
            tile.get()  # PyOpenCL gives up the GIL here, and aborts if the interpreter has ended meanwhile
            return tile

        def work():
            while True:
                {work}

        threading.Thread(target=work, daemon=True).start()
        print(has_begun.wait(TIMEOUT))
        """) == ["True"]


def test_an_exit_function_that_runs_after_clferrys_may_use_it():
    assert run_script("""
        devices = [clferry.Device(), clferry.Device()]
        last_words = lambda: print(clferry.map_overlap(lambda tile: tile, np.arange(4), devices=devices, chunks=1))
        """, before_imports="import atexit; atexit.register(lambda: last_words())") == ["[0 1 2 3]"]
