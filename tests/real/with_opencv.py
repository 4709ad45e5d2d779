"""UMat round trips. Prints a hash of the results; with --time KIB, the median trip in microseconds instead."""

import hashlib
import statistics
import sys
import time

import cv2
import numpy

ROW_BYTES = 4096

assert cv2.ocl.useOpenCL(), "OpenCV found no OpenCL device"
random = numpy.random.default_rng(1)


def round_trip(source):
    return cv2.bitwise_not(cv2.UMat(source)).get()


def measure(rows):
    seconds = []
    source = random.integers(0, 256, (rows, ROW_BYTES), numpy.uint8)
    for _ in range(11):
        source += 1
        began = time.perf_counter()
        result = round_trip(source)
        seconds.append(time.perf_counter() - began)
        assert numpy.array_equal(result, ~source)
        del result
    print(f"{statistics.median(seconds[2:]) * 1e6:.1f}")


def transcribe():
    digest = hashlib.sha256()
    for _ in range(4):
        source = random.integers(0, 256, (1024, ROW_BYTES), numpy.uint8)
        result = round_trip(source)
        assert numpy.array_equal(result, ~source)
        window = cv2.UMat(cv2.UMat(source), (3, 1001), (5, 3001))
        digest.update(result.tobytes() + window.get().tobytes() + cv2.flip(window, 0).get().tobytes())
    print(digest.hexdigest())


if sys.argv[1:2] == ["--time"]:
    measure(int(sys.argv[2]) * 1024 // ROW_BYTES)
else:
    transcribe()
