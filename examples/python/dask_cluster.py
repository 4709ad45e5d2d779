"""Dask cuts an array into blocks for its workers, and each worker cuts its block into tiles for its device.

Usage: python dask_cluster.py [SCHEDULER-ADDRESS]. Without an address it starts two workers on this machine. Other
workers must be able to import smoothing.py; CLFERRY_DEVICE picks each one's device.
"""

import sys

import clferry
import dask.array
import numpy as np
from dask.distributed import Client, LocalCluster
from numpy.typing import NDArray
from smoothing import random_field, report, smooth, smooth_with_numpy


def smooth_block(block: NDArray[np.float32]) -> NDArray[np.float32]:
    return clferry.map_overlap(smooth, block, depth=1)


def warm_up() -> str:
    field = random_field()
    np.testing.assert_allclose(smooth_block(field), smooth_with_numpy(field), rtol=1e-5)
    return clferry.default_device().info().name


def compute(client: Client) -> None:
    field = random_field()
    # This shows at once if a worker lacks a device, and builds its kernel.
    for worker, name in client.run(warm_up).items():
        print(f"{worker} computes on {name}")
    blocks = dask.array.from_array(field, chunks=(512, -1))
    smoothed = blocks.map_overlap(smooth_block, depth={0: 1}, boundary="none", meta=field[:0])
    report(client.compute(smoothed).result(), smooth_with_numpy(field))


def main() -> None:
    if len(sys.argv) > 1:
        with Client(sys.argv[1]) as client:
            compute(client)
        return
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        with Client(cluster) as client:
            compute(client)


if __name__ == "__main__":
    main()
