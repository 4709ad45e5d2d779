import re
import sys
from pathlib import Path

import pytest

from helpers import ROOT, TIMEOUT, execute

EXAMPLES = ROOT / "examples/python"


def snippets(page):
    return re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def test_the_readmes_example():
    example = next(text for text in snippets("README.md") if "map_overlap" in text)
    assert len([line for line in example.splitlines() if line]) <= 10
    assert execute(sys.executable, "-c", example).stdout.split() == ["True", "True"]


def test_the_manuals_examples(tmp_path):
    """They continue each other."""
    program = snippets("docs/python.md")
    assert len(program) > 3
    (tmp_path / "manual.py").write_text("".join(program) + "print('done')")
    assert execute(sys.executable, tmp_path / "manual.py").stdout.split()[-1] == "done"


def test_smoothing():
    assert execute(sys.executable, EXAMPLES / "smoothing.py").stdout == "2048 rows agree with NumPy\n"


@pytest.mark.cluster
def test_dask(tmp_path):
    patience = {f"DASK_DISTRIBUTED__{name}": f"{TIMEOUT}s"
                for name in ("COMM__TIMEOUTS__CONNECT", "COMM__TIMEOUTS__TCP", "DEPLOY__LOST_WORKER_TIMEOUT")}
    lines = execute(sys.executable, EXAMPLES / "dask_cluster.py", DASK_TEMPORARY_DIRECTORY=str(tmp_path),
                    **patience).stdout.splitlines()
    assert len({line.split()[0] for line in lines if re.match(r"tcp://127\.0\.0\.1:\d+ computes on .", line)}) == 2
    assert lines[-1] == "2048 rows agree with NumPy"


@pytest.mark.cluster
def test_mpi():
    """Shared memory carries the messages, and `-m mpi4py` ends all ranks if one fails."""
    mpiexec = Path(sys.executable).with_name("mpiexec")
    result = execute(mpiexec, "-hosts", "127.0.0.1", "-localhost", "127.0.0.1", "-launcher", "fork", "-n", 3,
                     sys.executable, "-m", "mpi4py", EXAMPLES / "mpi_halo.py", FI_PROVIDER="shm", UCX_TLS="self,sm")
    assert result.stdout.splitlines()[-2:] == ["3 ranks took 10 steps", "2048 rows agree with NumPy"]


def test_the_benchmark_checks_its_results_and_prints_its_three_cases():
    lines = execute(sys.executable, ROOT / "bench/python_package.py", "--mebibytes", 2, "--rounds", 1).stdout
    assert len(re.findall(r"^\| (?:round trip|map_overlap).* \d+\.\d+x \|", lines, re.M)) == 3
    assert len(re.findall(r"^\| round trip.*x \| \d+% \|", lines, re.M)) == 2
