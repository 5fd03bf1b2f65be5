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
REFUSED = (
    *_in(
        "autodiff/test_kernels.py",
        "test_a_derivative_that_keeps_a_log_is_right_however_large",
        "test_both_modes_match_finite_differences",
        "test_reverse_mode_is_the_transpose_of_forward_mode",
    ),
    *_in(
        "autodiff/test_memory.py",
        "test_a_thread_that_reads_back_a_shared_cell_gets_its_own_tangent",
        "test_a_thread_that_takes_a_slot_reads_back_its_own_cell",
        "test_threads_that_take_slots_and_read_back_one_cell_have_only_forward_mode",
    ),
    *_in(
        "determinism/test_explain.py",
        "test_it_describes_the_arguments_of_the_last_compiled_launch",
    ),
    *_in(
        "determinism/test_in_jax.py",
        "test_each_member_has_its_own_thread_order",
    ),
    *_in(
        "determinism/test_indirect_arrays.py",
        "test_a_local_array_may_be_held_by_a_local_struct",
        "test_a_thread_sees_its_own_sum_under_another_name",
        "test_slots_under_two_names_come_in_thread_order",
    ),
    *_in(
        "determinism/test_known_pitfalls.py",
        "test_a_counting_pass_does_not_skip_a_store",
    ),
    *_in(
        "determinism/test_loaded_indices.py",
        "test_an_index_out_of_range_is_the_kernel_s_own_error",
        "test_the_result_is_that_of_thread_order",
    ),
    *_in(
        "determinism/test_other_atomics.py",
        "test_a_consumed_result_comes_in_thread_order",
        "test_a_hash_table_fills_in_thread_order",
        "test_a_spin_lock_does_not_hang_the_lanes",
        "test_a_sum_is_rounded_when_another_kind_of_atomic_reaches_its_cell",
        "test_a_vector_sum_is_rounded_only_in_the_component_that_a_max_reaches",
        "test_an_observed_sum_is_ordinary_adds",
        "test_mixed_integer_atomics_on_one_cell_keep_thread_order",
        "test_observing_one_array_leaves_the_sums_of_another_exact",
        "test_the_last_exchange_and_the_first_compare_and_swap_win",
    ),
    *_in(
        "determinism/test_random_kernels.py",
        "test_random_atomics",
    ),
    *_in(
        "determinism/test_shared_memory.py",
        "test_a_counter_may_live_in_the_array_that_it_fills",
        "test_a_sum_is_observed_through_another_argument_only_if_they_overlap",
        "test_slots_may_depend_on_a_store_through_another_argument",
        "test_slots_through_two_views",
    ),
    *_in(
        "determinism/test_slots.py",
        "test_a_reservation_may_depend_on_an_earlier_slot",
        "test_a_thread_may_stop_at_a_full_buffer",
    ),
    *_in(
        "determinism/test_tails.py",
        "test_stores_under_a_lock_stay_in_order",
    ),
    *_in(
        "library/test_atomic_values.py",
        "test_compare_and_swap_keeps_the_first_claim",
    ),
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
        if not _name(item).startswith(REFUSED):
            raise record.refusals[0]
        pytest.skip(f"a GPU refuses one of its kernels: {record.refusals[0]}".splitlines()[0])
    return result
