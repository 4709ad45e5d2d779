"""An exception for each status of the library."""


class Error(Exception):
    """A failure in clferry. `cl_code` is the OpenCL error behind it, or 0."""

    __module__ = "clferry"
    cl_code: int = 0


class InvalidError(Error, ValueError):
    """An argument or setting makes no sense."""

    __module__ = "clferry"


class OutOfRangeError(Error, ValueError):
    """A range passes the end of its object, or a size passes a limit."""

    __module__ = "clferry"


class NoDeviceError(Error):
    """There is no OpenCL platform, or no device that matches."""

    __module__ = "clferry"


class NoMemoryError(Error, MemoryError):
    """Host or device memory ran out."""

    __module__ = "clferry"


class UnsupportedError(Error):
    """The request is beyond this device or this release, or comes from the child of a fork."""

    __module__ = "clferry"


_CLASSES: dict[str, type[Error]] = {
    "FERRY_INVALID": InvalidError,
    "FERRY_OUT_OF_RANGE": OutOfRangeError,
    "FERRY_NO_DEVICE": NoDeviceError,
    "FERRY_NO_MEMORY": NoMemoryError,
    "FERRY_UNSUPPORTED": UnsupportedError,
}


def from_status(status: str, sentence: bytes, cl_code: int) -> Error:
    """The extension calls this for each ferry_error."""
    error = _CLASSES.get(status, Error)(sentence.decode(errors="replace"))
    error.cl_code = cl_code
    return error
