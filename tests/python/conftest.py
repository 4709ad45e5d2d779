import os

import pyopencl as cl
import pytest

import clferry
from helpers import MODEL, strict_counts


def pytest_configure(config):
    config.addinivalue_line("markers", "strict: asks the strict driver's model of a discrete GPU what has happened")
    config.addinivalue_line("markers", "cluster: needs Dask or MPI")
    config.addinivalue_line("markers", "notebook: needs a Jupyter kernel")


def pytest_collection_modifyitems(config, items):
    if not MODEL:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("strict")])
        items[:] = [item for item in items if not item.get_closest_marker("strict")]


@pytest.fixture(scope="session")
def dev():
    return clferry.default_device()


@pytest.fixture(scope="session", autouse=True)
def one_platform_for_all(dev):
    """In a child process, `create_some_context` would take the first platform, whatever CLFERRY_DEVICE says."""
    os.environ.setdefault("PYOPENCL_CTX", dev.queue.device.platform.name)


@pytest.fixture(scope="session")
def queue(dev):
    return dev.queue


@pytest.fixture(scope="session")
def pair(dev):
    """Two devices where the platform has them, and otherwise two contexts on one."""
    return [dev, clferry.Device(dev.queue.device.platform.get_devices()[-1])]


@pytest.fixture(params=["one_device", "two_devices"])
def devices(request, dev, pair):
    return dev if request.param == "one_device" else pair


@pytest.fixture
def make_buffer(dev):
    return lambda data: cl.Buffer(dev.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=data.tobytes())


@pytest.fixture(autouse=True)
def keeps_to_the_specification():
    before = strict_counts().violations if MODEL else None
    yield
    assert not MODEL or strict_counts().violations == before
