"""These tests run on the stand-in for the driver, or under `make test-gpu` on a real GPU."""

import pytest

from support import standin


@pytest.fixture(autouse=True)
def _driver(request):
    if standin.IS_REAL:
        if request.node.get_closest_marker("standin"):
            pytest.skip("it needs the stand-in for the driver")
        yield
    else:
        with standin.in_use(request.node.nodeid):
            yield
