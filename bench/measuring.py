"""Runs a program bare or under `clferry run` or `clferry doctor`, and measures it from outside."""

import argparse
import json
import os
import resource
import shlex
import subprocess
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Mapping, Sequence

BUILD = Path(__file__).resolve().parents[1] / "build" / "release"


class Failed(Exception):
    """A program is missing, failed, or gave a wrong result."""


@dataclass(frozen=True)
class Command:
    words: Sequence[str]
    variables: Mapping[str, str]


@dataclass(frozen=True)
class Process:
    stdout: str
    stderr: str
    cpu_seconds: float  # user and system, of all its threads and children
    stats: dict[str, Any] = field(default_factory=dict)  # what `--stats` wrote


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def on_cores(cores: Sequence[int], words: Sequence[str]) -> list[str]:
    return ["taskset", "--cpu-list", ",".join(map(str, cores)), *words]


def run_bare(command: Command, cores: Sequence[int]) -> Process:
    before = children_cpu_seconds()
    result = subprocess.run(on_cores(cores, command.words), env={**os.environ, **command.variables},
                            stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode:
        said = "\n".join((result.stderr or result.stdout).splitlines()[-8:])
        raise Failed(f"{shlex.join(command.words)} ended with status {result.returncode}:\n{said}")
    return Process(result.stdout, result.stderr, children_cpu_seconds() - before)


def run_accelerated(clferry: Path, command: Command, cores: Sequence[int]) -> Process:
    with tempfile.TemporaryDirectory() as folder:
        stats = Path(folder, "stats.json")
        words = [str(clferry), "run", "--quiet", "--stats", str(stats), "--", *command.words]
        return replace(run_bare(replace(command, words=words), cores), stats=json.loads(stats.read_text()))


def run_examined(clferry: Path, command: Command, cores: Sequence[int], trace: Path | None) -> Process:
    """Its `stats` are the forecast, the figures that bear on the recorder's cost, and the findings' counts."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.json")
        words = [str(clferry), "doctor", "--json", str(path), *(["--save", str(trace)] if trace else []), "--",
                 *command.words]
        process = run_bare(replace(command, words=words), cores)
        report = json.loads(path.read_text())
    if not report["calls"] or not report["complete"]:
        raise Failed("the doctor did not record the whole run")
    errors = [finding["id"] for finding in report["findings"] if finding["severity"] == "error"]
    stats = {"errors": ",".join(errors), "calls": report["calls"],
             "hashing_ms": round(report["time"]["hashing_seconds"] * 1e3, 1),
             "hashed_bytes": report["time"]["hashed_bytes"], "run_gain_seconds": report["run_gain_seconds"],
             "findings": {finding["id"]: finding["count"] for finding in report["findings"]}}
    return replace(process, stats=stats)


def describe_stats(stats: Mapping[str, Any]) -> str:
    """Every count that is not zero, by its own key."""
    words = []
    for key, value in stats.items():
        text = describe_stats(value) if isinstance(value, dict) else value
        if text:
            words.append(f"{key}=({text})" if isinstance(value, dict) else f"{key}={text}")
    return " ".join(words)


def allowed_cores() -> list[int]:
    return sorted(os.sched_getaffinity(0))


def core_list(text: str) -> list[int]:
    cores: set[int] = set()
    for span in text.split(","):
        first, _, last = span.partition("-")
        cores.update(range(int(first), int(last or first) + 1))
    if not cores or not cores <= set(allowed_cores()):
        raise argparse.ArgumentTypeError(f"choose among the cores {','.join(map(str, allowed_cores()))}")
    return sorted(cores)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("give 1 or more")
    return int(text)


def executable(text: str) -> Path:
    if not os.path.isfile(text) or not os.access(text, os.X_OK):
        raise argparse.ArgumentTypeError(f"{text} is not a program; build it first")
    return Path(text).absolute()


def add_common_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--clferry", metavar="FILE", type=executable, default=str(BUILD / "clferry"),
                        help="the command to measure (default: that of build/release)")
    parser.add_argument("--json", metavar="FILE", type=Path, help="also write every process's figures there")


def save_json(path: Path | None, results: Mapping[str, Any]) -> None:
    if path:
        path.write_text(json.dumps(results, indent=1) + "\n", encoding="utf-8")
