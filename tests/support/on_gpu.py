"""The plugin behind `TREADLE_TEST_DEVICE=cuda`: the tests' launches on host arrays run on a GPU.

Below is every test that cannot simply do so. A name stands for all the tests that start with it.
"""

import zlib

import pytest

from support import staging, standin, xla_on_standin
from support.assembler import ARCHITECTURES, assemble

# They have a kernel that a GPU must refuse. That launch runs on the CPU, and the others as usual.
REFUSED = ()

# Their threads race on purpose, so the devices may differ. The tests' own assertions still apply.
RACING = ()

CPU_ONLY = {}

TOO_LARGE_TO_SIMULATE = ()

_assembled = set()


def _name(item):
    return item.nodeid.removeprefix("tests/")


def _assemble_a_sample(modules):
    """To assemble them all would take longer than to run them."""
    for ptx in modules:
        digest = zlib.crc32(ptx)
        if digest % 4 == 0 and len(ptx) < 100_000 and digest not in _assembled:
            _assembled.add(digest)
            for arch in ARCHITECTURES:
                assemble(ptx, arch, "--opt-level=0")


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
    record.ptx, record.refusals = [], []
    record.compares = not _name(item).startswith(RACING)
    with standin.in_use(item.nodeid):
        try:
            result = yield
        except Exception as error:
            if not staging.is_refusal(error):
                raise
            record.refusals.append(error)  # Under JAX, the test cannot go on.
    if not standin.IS_REAL:
        _assemble_a_sample(record.ptx)
    if record.refusals:
        if not _name(item).startswith(REFUSED):
            raise record.refusals[0]
        pytest.skip(f"a GPU refuses one of its kernels: {record.refusals[0]}".splitlines()[0])
    return result
