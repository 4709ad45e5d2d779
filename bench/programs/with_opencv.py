"""Image processing with OpenCV's UMat."""

import itertools
import os
import sys
from typing import Callable, Iterator, cast

import cv2
import numpy

from frame_loop import Array, main


def choose_device(name: str) -> None:
    os.environ["OPENCV_OPENCL_DEVICE"] = f"::{name}"
    # Without a device, UMat would silently work on the CPU.
    if not cv2.ocl.useOpenCL() or name not in cv2.ocl.Device_getDefault().name():
        sys.exit(f"OpenCV found no OpenCL device named {name}")


def pictures(width: int, height: int, count: int) -> Iterator[Array]:
    """Cycles through `count` arrays, as a camera does. Each gets a new row, so that no two pictures are the same."""
    random = numpy.random.default_rng(1)
    arrays = [random.integers(0, 256, (height, width, 3), numpy.uint8) for _ in range(count)]
    for picture in itertools.cycle(arrays):
        picture[random.integers(height)] = random.integers(0, 256, (width, 3), numpy.uint8)
        yield picture


def edges(device: str, width: int, height: int) -> tuple[Iterator[Array], Callable[[Array], Array]]:
    """Colour video in, grey video with marked edges out."""
    def process(frame: Array) -> Array:
        grey = cv2.cvtColor(cv2.UMat(frame), cv2.COLOR_BGR2GRAY)
        smooth = cv2.GaussianBlur(grey, (7, 7), 1.5)
        gradient = cv2.Sobel(smooth, cv2.CV_8U, 1, 0)
        return cast(Array, cv2.addWeighted(grey, 0.6, gradient, 0.4, 0).get())

    choose_device(device)
    return pictures(width, height, 3), process


def stills(device: str, width: int, height: int) -> tuple[Iterator[Array], Callable[[Array], Array]]:
    """Sharpens colour photographs. Each arrives in a new array, as from `imread`."""
    def process(photograph: Array) -> Array:
        image = cv2.UMat(photograph)
        return cast(Array, cv2.addWeighted(image, 1.5, cv2.GaussianBlur(image, (5, 5), 1.0), -0.5, 0).get())

    choose_device(device)
    return (picture.copy() for picture in pictures(width, height, 1)), process


def pyramid(device: str, width: int, height: int) -> tuple[Iterator[Array], Callable[[Array], Array]]:
    """Strengthens detail at three scales, in floating point: many kernels and temporary images of several sizes."""
    def process(frame: Array) -> Array:
        levels = [cv2.multiply(cv2.cvtColor(cv2.UMat(frame), cv2.COLOR_BGR2GRAY), 1.0, dtype=cv2.CV_32F)]
        for _ in range(3):
            levels.append(cv2.pyrDown(levels[-1]))
        result = levels[-1]
        for fine, coarse in zip(levels[-2::-1], levels[:0:-1]):
            result = cv2.scaleAdd(cv2.subtract(fine, cv2.pyrUp(coarse)), 1.5, cv2.pyrUp(result))
        return cast(Array, result.get())

    choose_device(device)
    return pictures(width // 8 * 8, height // 8 * 8, 3), process


if __name__ == "__main__":
    main({"edges": edges, "stills": stills, "pyramid": pyramid})
