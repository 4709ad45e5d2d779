#!/usr/bin/env python3
"""Times the cases of tests/programs/legacy.c bare and under `clferry run` in turns, beside its `pinned` case run bare.
CASE_PLATFORM is a part of the platform's name. It needs taskset.

Loads:
  idle         the program has all the cores
  one-core     it has the last of them
  busy         each core also runs a spinning process

Columns:
  steady trip  the median after four trips of warm-up
  share        the steady time of `pinned` over that of `run`; `vs bare` is the same for `bare`
  first trip   the process's first upload, kernel and download
  next three   the sum of the rest of the warm-up, which shows a set-up that is put off
  CPU          the whole process's, with its start and with making and checking the data"""

import argparse
import os
import re
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from statistics import median
from typing import Any, Iterator, Sequence

from measuring import (BUILD, Command, Failed, Process, add_common_options, allowed_cores, core_list, describe_stats,
                       executable, on_cores, positive, run_accelerated, run_bare, save_json)

LOADS = "idle", "one-core", "busy"
TABLE = ("blocking:4,64:idle", "blocking:1024,8192", "fresh_result:65536",
         "blocking:262144", "non_blocking,rectangle,image,create_each:262144:idle")
# From this size on a process takes seconds, and differs little from the next.
LARGE_KIB = 64 << 10
# It ends with its parent, however that ends.
SPINNER = """
import os, sys
print(flush=True)
while os.getppid() == int(sys.argv[1]):
    sum(range(1000000))
"""
ROW = "{:<13} {:>6} {:<8} | {:>9} {:>9} {:>9} {:>6} {:>7} | {:>8} {:>8} | {:>8} {:>8} | {:>5} {:>5}"
HEADER = (f"{'':29} | {'steady trip, us':<44} | {'first trip, us':<17} | {'next three, us':<17} | CPU, s\n"
          + ROW.format("case", "KiB", "load", "bare", "run", "pinned", "share", "vs bare", *["bare", "run"] * 3))


@dataclass(frozen=True)
class Row:
    case: str
    kib: int
    load: str


def row_list(text: str) -> list[Row]:
    found = re.fullmatch(r"(\w+(?:,\w+)*):(\d+(?:,\d+)*)(?::(.+))?", text)
    loads = found[3].split(",") if found and found[3] else LOADS
    if not found or not set(loads) <= set(LOADS):
        raise argparse.ArgumentTypeError(f"{text} is not CASE,...:KIB,...[:LOAD,...]; the loads are {', '.join(LOADS)}")
    return [Row(case, int(kib), load) for kib in found[2].split(",") for load in loads for case in found[1].split(",")]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", metavar="CASE,...:KIB,...[:LOAD,...]", nargs="*", type=row_list,
                        default=[row_list(text) for text in TABLE],
                        help=f"the loads are {', '.join(LOADS)}, and all if left out (default: {' '.join(TABLE)})")
    parser.add_argument("--legacy", metavar="FILE", type=executable, default=str(BUILD / "tests/programs/legacy"),
                        help="the program (default: that of build/release)")
    parser.add_argument("--cores", metavar="LIST", type=core_list, default=allowed_cores(),
                        help="as for taskset, such as 2,3 or 0-7 (default: all)")
    parser.add_argument("--runs", metavar="N", type=positive, help="turns (default: 3, and 1 from 64 MiB on)")
    parser.add_argument("--stats", action="store_true", help="print the statistics of `run` below each row")
    add_common_options(parser)
    return parser.parse_args()


@contextmanager
def spinners_on(cores: Sequence[int]) -> Iterator[None]:
    with ExitStack() as stack:
        for core in cores:
            words = on_cores([core], [sys.executable, "-S", "-c", SPINNER, str(os.getpid())])
            spinner = stack.enter_context(subprocess.Popen(words, stdout=subprocess.PIPE))
            stack.callback(spinner.kill)
            if not spinner.stdout or not spinner.stdout.readline():
                raise Failed(f"no spinner started on core {core}")
        yield


def figures(process: Process) -> dict[str, float]:
    steady, *warm_up = map(float, process.stdout.split())
    result = {"steady_us": steady, "cpu_s": process.cpu_seconds}
    return {**result, "first_us": warm_up[0], "next_us": sum(warm_up[1:])} if warm_up else result


def summary(processes: list[Process]) -> dict[str, Any]:
    each = [figures(process) for process in processes]
    return {**{key: median(one[key] for one in each) for key in each[0]}, "processes": each}


def measure(arguments: argparse.Namespace, cases: list[str], kib: int, load: str) -> list[dict[str, Any]]:
    """The cases of one size and load share their turns, and so their `pinned` processes."""
    def command(case: str) -> Command:
        return Command([str(arguments.legacy), case], {"CASE_KIB": str(kib)})

    cores = arguments.cores[-1:] if load == "one-core" else arguments.cores
    bare: dict[str, list[Process]] = {case: [] for case in ["pinned", *cases]}
    run: dict[str, list[Process]] = {case: [] for case in cases}
    with spinners_on(cores if load == "busy" else []):
        for _ in range(arguments.runs or (3 if kib < LARGE_KIB else 1)):
            for case in bare:
                bare[case].append(run_bare(command(case), cores))
                if case in run:
                    run[case].append(run_accelerated(arguments.clferry, command(case), cores))

    rows = []
    for case in run:
        ways = {"bare": summary(bare[case]), "run": summary(run[case]), "pinned": summary(bare["pinned"])}
        rows.append({"case": case, "kib": kib, "load": load, **ways, "stats": run[case][-1].stats,
                     "share_of_pinned": ways["pinned"]["steady_us"] / ways["run"]["steady_us"],
                     "speed_up": ways["bare"]["steady_us"] / ways["run"]["steady_us"]})
    return rows


def format_row(row: dict[str, Any]) -> str:
    def cells(key: str, digits: int, ways: Sequence[str] = ("bare", "run")) -> list[str]:
        return [f"{row[way][key]:.{digits}f}" if key in row[way] else "-" for way in ways]

    return ROW.format(row["case"], row["kib"], row["load"], *cells("steady_us", 1, ("bare", "run", "pinned")),
                      f"{row['share_of_pinned']:.3f}", f"{row['speed_up']:.2f}x",
                      *cells("first_us", 0), *cells("next_us", 0), *cells("cpu_s", 2))


def main() -> None:
    arguments = parse_arguments()
    groups: dict[tuple[int, str], list[str]] = {}
    for wanted in sum(arguments.rows, []):
        groups.setdefault((wanted.kib, wanted.load), []).append(wanted.case)
    results = {"cores": arguments.cores, "rows": []}
    save_json(arguments.json, results)  # A path that cannot be written fails now.
    run_bare(Command([str(arguments.legacy), "blocking"], {"CASE_KIB": "64"}), arguments.cores)  # caches the kernel
    print(HEADER, flush=True)
    for (kib, load), cases in groups.items():
        for row in measure(arguments, cases, kib, load):
            results["rows"].append(row)
            print(format_row(row) + (f"\n    {describe_stats(row['stats'])}" if arguments.stats else ""), flush=True)
        save_json(arguments.json, results)  # An interrupted run keeps the rows that it has finished.


if __name__ == "__main__":
    try:
        main()
    except (Failed, OSError) as error:
        sys.exit(f"bench/run.py: {error}")
