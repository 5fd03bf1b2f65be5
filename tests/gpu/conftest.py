"""These tests run on the stand-in for the driver, or under `make test-gpu` on a real GPU.

The current device is the CPU, as in every test. In a subprocess it is the GPU.
"""

from ctypes import byref, c_void_p

import pytest

from support import raw_driver, standin
from treadle._devices import devices


@pytest.fixture(autouse=True, scope="module")
def _driver():
    with standin.driver_visible():
        devices._census.cache_clear()  # The CPU's tests may have found none.
        yield


@pytest.fixture(autouse=True)
def _one_test(request):
    if standin.IS_REAL and request.node.get_closest_marker("standin"):
        pytest.skip("it needs the stand-in for the driver")
    with standin.in_use(request.node.nodeid):
        yield


@pytest.fixture
def driver():
    made = raw_driver.Driver()
    yield made
    made.call("cuStreamDestroy_v2", made.stream)
    made.call("cuCtxPopCurrent_v2", byref(c_void_p()))


@pytest.fixture(params=["late"] if standin.IS_REAL else ["late", "hasty"])
def either_pace(request, _one_test):
    """Work runs as late as it can, or at any moment that its events allow."""
    if request.param == "hasty":
        standin.library().standin_hasten(True)


@pytest.fixture
def on_cuda():
    """JAX's calls go to a real GPU, or through the CUDA handler to the stand-in."""
    import jax

    from support import xla_on_standin

    route = jax.default_device(jax.devices("cuda")[0]) if standin.IS_REAL else None
    with route or xla_on_standin.installed():
        yield
