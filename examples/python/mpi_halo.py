"""Each rank keeps its rows of a field on its device. In every step only the halo rows pass through the host and MPI.

Usage: mpiexec -n 3 python mpi_halo.py. CLFERRY_DEVICE picks each rank's device.
"""

import clferry
import numpy as np
import pyopencl.array as cl_array
from mpi4py import MPI
from smoothing import random_field, report, smooth, smooth_with_numpy

STEPS = 10


def main() -> None:
    world = MPI.COMM_WORLD
    dev = clferry.Device()
    field = random_field()
    first, end = (len(field) * rank // world.size for rank in (world.rank, world.rank + 1))
    has_above, has_below = int(first > 0), int(end < len(field))
    part = cl_array.empty(dev.queue, (has_above + end - first + has_below, field.shape[1]), field.dtype)
    dev.write(part, field[first - has_above:end + has_below])

    # For each neighbour: its rank, the row that it needs, and the halo row that it fills.
    neighbours = [(world.rank - 1, 1, 0)] * has_above + [(world.rank + 1, len(part) - 2, len(part) - 1)] * has_below
    sent, received = dev.empty((2, len(neighbours), field.shape[1]), field.dtype)
    for _ in range(STEPS):
        part = smooth(part)
        requests = []
        for index, (rank, edge, _) in enumerate(neighbours):
            requests.append(world.Irecv(received[index], rank))
            requests.append(world.Isend(dev.read(part[edge], sent[index]), rank))
        MPI.Request.Waitall(requests)
        for index, (_, _, halo) in enumerate(neighbours):
            dev.write(part[halo], received[index])

    parts = world.gather(dev.read(part[has_above:len(part) - has_below]))
    if parts:
        for _ in range(STEPS):
            field = smooth_with_numpy(field)
        print(f"{len(parts)} ranks took {STEPS} steps")
        report(np.concatenate(parts), field)


if __name__ == "__main__":
    main()
