"""Starts the `clferry` command. It lies outside the package, so that it need not wait for NumPy and PyOpenCL."""

import importlib.util
import os
import signal
import sys
from collections.abc import Mapping


def original_environment() -> Mapping[bytes, bytes]:
    """Python may have set LC_CTYPE for itself, which the user's program must not inherit."""
    try:
        with open("/proc/self/environ", "rb") as file:
            entries = [entry.partition(b"=") for entry in file.read().split(b"\0")]
    except OSError:
        return os.environb
    return {name: value for name, _, value in entries if name}


def main() -> None:
    spec = importlib.util.find_spec("clferry")
    folders = spec.submodule_search_locations if spec else None
    commands = [os.path.join(folder, "libexec", "clferry") for folder in folders or ()]
    command = next(filter(os.path.exists, commands), None)
    if not command:
        sys.exit("clferry: the command is missing from the Python package; install clferry again")
    # Python ignores these, and so would the user's program.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execve(command, ["clferry", *sys.argv[1:]], original_environment())
    except OSError as error:
        sys.exit(f"clferry: cannot start {command}: {error.strerror}")
