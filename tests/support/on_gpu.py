"""The plugin behind `TREADLE_TEST_DEVICE=cuda`: the tests' launches on host arrays run on a GPU.

Below is every test that cannot simply do so. A name stands for all the tests that start with it.
"""

import zlib

import pytest

from support import staging, standin, xla_on_standin
from support.assembler import ARCHITECTURES, assemble


def _in(file, *tests):
    return [f"{file}::{test}" for test in tests]


# They have a kernel that a GPU must refuse. That launch runs on the CPU, and the others as usual.
REFUSED = _in(
    "autodiff/test_kernels.py",
    "test_a_derivative_that_keeps_a_log_is_right_however_large",
    "test_both_modes_match_finite_differences",
    "test_reverse_mode_is_the_transpose_of_forward_mode",
)

# Their threads race on purpose, so the devices may differ. The tests' own assertions still apply.
RACING = ()

CPU_ONLY = {
    "library/test_diagnostics.py::test_lines_before_a_failure_are_kept_and_later_ones_dropped": (
        "on a GPU, other threads go on after a failure"
    ),
    "determinism/test_tails.py::test_prints_come_in_order_up_to_a_failure": (
        "on a GPU, other threads go on after a failure"
    ),
    "llvm/test_streaming.py": "a GPU's stores do not go past the cache",
    "llvm/test_local_arrays.py::test_memory_at_an_address": "it maps pages of the host's memory",
    "autodiff/test_forward_rules.py::test_an_exported": "the calls that stage cannot be exported",
    "determinism/test_windows.py": "a GPU has no windows",
    "determinism/test_indirect_arrays.py::test_the_race_checker": "races are checked on the CPU",
    **dict.fromkeys(
        _in(
            "determinism/test_indirect_arrays.py",
            "test_an_address_beside_a_held_array",
            "test_an_address_may_move_on",
            "test_an_array_that_overlaps_no_argument_has_exact_sums[add_at",
            "test_structs_at_an_address",
            *[
                f"test_a_thread_sees_its_own_sum_under_another_name[{width}-through_{way}"
                for width in (1, 4, None)
                for way in ("an_integer", "a_table")
            ],
        ),
        "it uses an address in the host's memory that no argument covers",
    ),
}

TOO_LARGE_TO_SIMULATE = _in(
    "determinism/test_exact_sums.py", "test_a_launch_that_every_worker_shares"
)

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
        if not _name(item).startswith(tuple(REFUSED)):
            raise record.refusals[0]
        pytest.skip(f"a GPU refuses one of its kernels: {record.refusals[0]}".splitlines()[0])
    return result
