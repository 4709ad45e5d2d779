"""`clferry doctor` for a block of code. The command runs a stand-in that waits, while this process writes the log."""

import contextlib
import ctypes
import json
import linecache
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from . import _layers, _native
from ._errors import Error, InvalidError, UnsupportedError
from ._report import Contents, Report

LOGS_VARIABLE = "CLFERRY_LOGS"
_recording = threading.Lock()


def _start_command(folder: Path, options: list[str]) -> subprocess.Popen[bytes]:
    # In a session of its own, so that Ctrl-C in the block leaves the report to be written.
    return subprocess.Popen(
        [_layers.LIBEXEC / "python-block", folder, _layers.LIBEXEC / "clferry", "doctor", "--no-preload",
         "--json", folder / "report.json", "--html", folder / "report.html", *options, "--", "python-block"],
        env={**os.environ, "PATH": f"{_layers.LIBEXEC}{os.pathsep}{os.environ.get('PATH', os.defpath)}"},
        stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)


def _wait_for(command: subprocess.Popen[bytes]) -> None:
    """It gets a line, since the bare end of its input means that this process has died."""
    if command.stdin and not command.stdin.closed:
        command.communicate(b"\n")


def _end_command(command: subprocess.Popen[bytes], folder: Path) -> str:
    """Returns what it printed."""
    _wait_for(command)
    text = (folder / "report.txt").read_text("utf-8", "replace").rstrip()
    if command.returncode:
        raise Error(text or f"`clferry doctor` has ended with status {command.returncode}")
    return text


def _name_cells(text: str) -> str:
    """A notebook's cell runs as a file with a number for a name. IPython knows its label, such as "In[3]"."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    describe = getattr(getattr(shell, "compile", None), "format_code_name", None)
    if not describe:
        return text
    for path in list(linecache.cache):
        name = os.path.basename(path)
        if name.endswith(".py") and name in text and (label := describe(path)):
            text = re.sub(rf"{re.escape(path)}|\b{re.escape(name)}", label[1], text)
    return text


def _read_report(command: subprocess.Popen[bytes], folder: Path) -> Contents:
    text = _end_command(command, folder)
    page, data = ((folder / name).read_text("utf-8") for name in ("report.html", "report.json"))
    return Contents(_name_cells(text), _name_cells(page), json.loads(_name_cells(data)))


def _start_recorder(folder: Path) -> None:
    # A recorder records once, and only a file of its own makes the dynamic linker load it again.
    layer = shutil.copy(_layers.LIBEXEC / _layers.RECORD_LAYER, folder)
    extension = ctypes.cast(ctypes.CDLL(_native.__file__).PyInit__native, ctypes.c_void_p)
    with _layers.lock:
        _layers.check(_layers.library().fy_attach_record_begin(os.fsencode(layer), extension),
                      f"start the recorder from {folder.parent}, which TMPDIR sets and which must allow programs")


def _stop_recorder() -> None:
    with _layers.lock:
        _layers.library().fy_attach_record_end()


@contextlib.contextmanager
def doctor(*, save: str | os.PathLike[str] | None = None) -> Iterator[Report]:
    """Records the OpenCL calls of all threads, and has a report after the block, also if that ends by an exception.

    `save` keeps the trace, as `clferry doctor --save` does.
    """
    if _layers.layer_of_command():
        raise UnsupportedError("this program runs under `clferry run` or `clferry doctor`; start it without them")
    _layers.attach_drivers()
    report, process = Report(), os.getpid()
    # Not TemporaryDirectory or Popen's `with`, which would also clean up in the child of a fork.
    undo = contextlib.ExitStack()
    try:
        if not _recording.acquire(blocking=False):
            raise InvalidError("another `with clferry.doctor()` has not ended")
        undo.callback(_recording.release)
        folder = Path(tempfile.mkdtemp(prefix="clferry-"))
        undo.callback(shutil.rmtree, folder, ignore_errors=True)
        command = _start_command(folder, ["--save", os.fspath(save)] if save else [])
        undo.push(command)
        undo.callback(_wait_for, command)
        logs = command.stdout.readline().decode().strip() if command.stdout else ""
        if not logs:
            raise Error(_end_command(command, folder))
        os.environ[LOGS_VARIABLE] = logs
        undo.callback(os.environ.pop, LOGS_VARIABLE, None)
        _start_recorder(folder)
        try:
            yield report
        finally:
            if os.getpid() == process:
                _stop_recorder()
                report._contents = _read_report(command, folder)
    finally:
        if os.getpid() == process:
            undo.close()
