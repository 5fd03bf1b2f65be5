"""The plugin behind `TREADLE_TEST_DEVICE=cuda`: the tests' launches on host arrays run on a GPU.

Below is every test that cannot simply do so. A name stands for all the tests that start with it.
"""

import pytest

from support import staging, standin, xla_on_standin

# They have a kernel that a GPU must refuse. That launch runs on the CPU, and the others as usual.
REFUSED = ()

# Their threads race on purpose, so the devices may differ. The tests' own assertions still apply.
RACING = ()

CPU_ONLY = {}

TOO_LARGE_TO_SIMULATE = ()


def _name(item):
    return item.nodeid.removeprefix("tests/")


def pytest_configure():
    with standin.driver_visible():
        staging.install()
        if not standin.IS_REAL:
            xla_on_standin.install()


def pytest_collection_modifyitems(items):
    reasons = {name: f"about the CPU alone: {why}" for name, why in CPU_ONLY.items()}
    if not standin.IS_REAL:
        reasons |= dict.fromkeys(TOO_LARGE_TO_SIMULATE, "too large to simulate")
    for item in items:
        for name, reason in reasons.items():
            if _name(item).startswith(name):
                item.add_marker(pytest.mark.skip(reason=reason))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    record = staging.record
    record.refusals, record.compares = [], not _name(item).startswith(RACING)
    with standin.in_use(item.nodeid):
        result = yield
    if record.refusals:
        if not _name(item).startswith(REFUSED):
            raise record.refusals[0]
        pytest.skip(f"a GPU refuses one of its kernels: {record.refusals[0]}".splitlines()[0])
    return result
