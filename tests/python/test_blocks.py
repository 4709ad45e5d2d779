"""`accelerate` and `doctor`. Each test has a process of its own, since a layer stays loaded."""

import json
import signal
import sys
from pathlib import Path

import pytest

from helpers import MIB, TIMEOUT, execute, run_script

COMMAND = Path(sys.executable).with_name("clferry")

# The queue and the buffer are older than any block, as in a notebook.
SET_UP = """
import numpy as np, pyopencl as cl
queue = cl.CommandQueue(cl.create_some_context(interactive=False))
data = np.random.default_rng(1).integers(0, 255, 16 << 20, np.uint8)
buffer = cl.Buffer(queue.context, 0, data.nbytes)
def round_trip():
    data[::4096] += 1
    out = np.zeros_like(data)
    cl.enqueue_copy(queue, buffer, data)
    cl.enqueue_copy(queue, out, buffer)
    assert np.array_equal(out, data)
round_trip()
"""


def run(text, **variables):
    return run_script(text, SET_UP, CLFERRY_FORCE="1", **variables)


def test_accelerate_counts_the_transfers_of_its_block_alone():
    assert run("""
        for trips in 2, 0, 1:
            with clferry.accelerate() as done:
                for _ in range(trips):
                    round_trip()
            round_trip()
            print(done.accelerated_calls, done.accelerated_bytes)
        print("32 MiB" in str(done))
        """) == [f"4 {64 * MIB}", "0 0", f"2 {32 * MIB}", "True"]


def test_accelerate_nests_and_ends_on_an_exception():
    assert run("""
        try:
            with clferry.accelerate() as outer:
                with clferry.accelerate() as inner:
                    round_trip()
                round_trip()
                raise KeyError
        except KeyError:
            print(inner.accelerated_calls, outer.accelerated_calls)
        """) == ["2 4"]


def test_blocks_begin_and_end_while_another_thread_transfers():
    assert run("""
        stop, trips = threading.Event(), threading.Semaphore(0)
        def work():
            while not stop.is_set():
                round_trip()
                trips.release()
        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        for block in clferry.accelerate, clferry.doctor, clferry.accelerate, clferry.accelerate:
            with block():
                assert trips.acquire(timeout=TIMEOUT)
        stop.set()
        thread.join()
        print("done")
        """) == ["done"]


def test_the_library_works_in_both_blocks_and_is_not_judged():
    """The only finding is that the kernel lacks `restrict`, which one from PyOpenCL's cache would not show."""
    assert run("""
        array = random((4096, 1024))
        with clferry.accelerate() as done, clferry.doctor() as report:
            dev = clferry.Device(queue)
            for _ in range(6):
                dev.write(buffer, array)
            assert_same(clferry.map_overlap(blur(1), array, 1, devices=dev), blurred(array, 1))
        assert "extension" not in str(done), done
        judged = {site["function"] for found in report.findings for site in found["sites"]}
        print(report.data["calls"] > 6, judged)
        """, PYOPENCL_NO_CACHE="1") == ["True {'launch'}"]


@pytest.mark.strict
@pytest.mark.parametrize("is_device_older", [True, False])
def test_blocks_go_on_after_a_pin_is_released_within_a_call(is_device_older):
    """The pin cache's hooks lie below or above those of the blocks. Lending pinned memory makes one release the pin."""
    assert run(f"""
        dev = clferry.Device(queue) if {is_device_older} else None
        with clferry.accelerate():
            dev = dev or clferry.Device(queue)

        def work():
            for _ in range(4):
                dev.write(buffer, data)
            cl.Buffer(queue.context, cl.mem_flags.USE_HOST_PTR, hostbuf=data).release()

        with clferry.doctor() as report:
            work()
            for _ in range(20):
                cl.enqueue_copy(queue, buffer, data)
        print(report.data["complete"], any(found["count"] == 20 for found in report.findings))
        with clferry.accelerate():
            for _ in range(4):
                work()
                array = data.copy()
                for _ in range(4):
                    dev.write(buffer, array)
                    cl.enqueue_copy(queue, buffer, array)
                del array
        with clferry.accelerate() as done:
            round_trip()
        print(done.accelerated_calls)
        """) == ["True True", "2"]


def test_the_doctor_names_the_line_of_a_fault(tmp_path):
    script = tmp_path / "cell.py"
    text = SET_UP + """
import clferry, json
with clferry.doctor() as report:
    for _ in range(20):
        cl.enqueue_copy(queue, buffer, data)  # here
round_trip()
print(json.dumps([report.data, str(report), report._repr_html_()]))
"""
    script.write_text(text)
    data, printed, frame = json.loads(execute(sys.executable, script).stdout)
    line = next(number for number, code in enumerate(text.splitlines(), 1) if "# here" in code)
    assert data["calls"] >= 20 and data["complete"]
    assert {(site["file"], site["line"]) for found in data["findings"] for site in found["sites"]} == {
        (str(script), line)}
    assert f"cell.py:{line}" in printed
    assert frame.startswith("<iframe") and frame.count("<") == 2 and "timeline" in frame


@pytest.mark.notebook
def test_a_notebook_shows_each_report_with_its_cells(tmp_path, monkeypatch):
    import nbclient
    import nbformat
    from jupyter_client import KernelManager

    for name in "IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR":
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("CLFERRY_FORCE", "1")
    # Short names, since a socket's path has a limit.
    monkeypatch.chdir(tmp_path)
    cells = [SET_UP + "import clferry",
             "with clferry.accelerate() as done:\n    round_trip()\ndone.accelerated_calls",
             "with clferry.doctor() as report:\n    for _ in range(20):\n        cl.enqueue_copy(queue, buffer, data)\n"
             "report",
             "second = cl.CommandQueue(queue.context)\nwith clferry.doctor() as report:\n"
             "    writing = cl.enqueue_copy(queue, buffer, data, is_blocking=False)\n"
             "    cl.enqueue_copy(second, np.empty_like(data), buffer)\n    queue.finish()\nreport",
             "report.findings[0]['id'], report.findings[0]['sites'][0]['file']"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    kernel = KernelManager(transport="ipc", ip="kernel")
    nbclient.NotebookClient(notebook, kernel, timeout=TIMEOUT, startup_timeout=TIMEOUT,
                            iopub_timeout=TIMEOUT).execute(cleanup_kc=True)
    calls, waste, error, finding = (cell.outputs[-1].data for cell in notebook.cells[1:])
    assert calls["text/plain"] == "2"
    assert "(In[3]:3)" in waste["text/plain"] and "In[3]" in waste["text/html"] and "timeline" in waste["text/html"]
    assert "(In[4]:4)" in error["text/plain"] and "In[3]" not in error["text/html"]
    assert finding["text/plain"] == "('unordered-access', 'In[4]')"


def test_each_block_has_its_own_report_and_leaves_nothing(tmp_path):
    (tmp_path / "temporary").mkdir()
    trace = tmp_path / "block.trace"
    lines = run(f"""
        files = None
        for trips in 1, 3, 1:
            try:
                with clferry.doctor(save={str(trace)!r}) as report:
                    for _ in range(trips):
                        round_trip()
                    raise KeyboardInterrupt
            except KeyboardInterrupt:
                print(report.data["calls"])
            files = files or len(os.listdir("/proc/self/fd"))
        print(files == len(os.listdir("/proc/self/fd")), "CLFERRY_LOGS" in os.environ)
        """, TMPDIR=str(tmp_path / "temporary"))
    assert int(lines[1]) > int(lines[0]) == int(lines[2]) > 0
    assert lines[3] == "True False"
    assert not list((tmp_path / "temporary").iterdir())
    execute(COMMAND, "doctor", "--load", trace, "--json", tmp_path / "report.json")
    assert json.loads((tmp_path / "report.json").read_text())["calls"] == int(lines[2])


def test_a_crash_in_the_block_still_gets_its_report_and_leaves_nothing(tmp_path):
    (tmp_path / "temporary").mkdir()
    script, trace = tmp_path / "crash.py", tmp_path / "block.trace"
    text = SET_UP + f"""
import clferry, os, signal
with clferry.doctor(save={str(trace)!r}):
    buffer.release()  # here
    os.kill(os.getpid(), signal.SIGKILL)
"""
    script.write_text(text)
    printed = execute(sys.executable, script, status=-signal.SIGKILL, TMPDIR=str(tmp_path / "temporary")).stderr
    line = next(number for number, code in enumerate(text.splitlines(), 1) if "# here" in code)
    assert "Python has ended within" in printed and f"clReleaseMemObject at <module> (crash.py:{line})" in printed
    assert not list((tmp_path / "temporary").iterdir())
    assert f"crash.py:{line}" in execute(COMMAND, "doctor", "--load", trace).stderr


def test_a_block_without_calls_says_so():
    assert run("""
        with clferry.doctor() as report:
            pass
        print(report.data["calls"], report.findings, "no OpenCL call" in str(report))
        """) == ["0 [] True"]


def test_misuse_names_its_cause(tmp_path):
    lines = run(f"""
        def attempt(function):
            try:
                function()
            except clferry.Error as error:
                print(error)
        attempt(clferry.doctor(save={str(tmp_path / "missing" / "trace")!r}).__enter__)
        with clferry.doctor() as report:
            attempt(clferry.doctor().__enter__)
            attempt(lambda: report.findings)
            round_trip()
        print(report.data["calls"] > 0)
        """)
    assert "No such file or directory" in lines[0]
    assert lines[1:] == ["another `with clferry.doctor()` has not ended",
                         "the report is ready only after its `with` block", "True"]


def test_the_child_of_a_fork_leaves_the_blocks_to_its_parent():
    assert run("""
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        with clferry.accelerate() as done, clferry.doctor() as report:
            child = os.fork()
            if child:
                assert os.waitpid(child, 0)[1] == 0
                round_trip()
        if not child:
            os._exit(0)
        print(done.accelerated_calls or done, report.data["calls"] > 0)
        """) == ["2 True"]


def test_under_the_command():
    program = SET_UP + """
import clferry
with clferry.accelerate() as done:
    round_trip()
print(done)
try:
    clferry.doctor().__enter__()
except clferry.UnsupportedError as error:
    print(error)
"""
    summary, refusal = execute(COMMAND, "run", "--force", "--", sys.executable, "-c", program).stdout.splitlines()
    assert "whole program" in summary and "start it without them" in refusal
