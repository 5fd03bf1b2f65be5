"""These tests run on the stand-in for the driver, or under `make test-gpu` on a real GPU.

The current device is the CPU, as in every test. In a subprocess it is the GPU.
"""

import pytest

from support import standin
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
