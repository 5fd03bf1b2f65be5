"""Threads whose atomics need thread order take turns, and give the CPU's bits."""

import warnings

import numpy as np
import pytest

import treadle as wp
from support import standin
from support.both_devices import on_both
from support.oracle import load

Floats, Ints, Table = wp.array[float], wp.array[int], wp.array2d[int]

ON_ONE_THREAD = [
    (["out[i] = wp.atomic_cas(n, 0, 0, i)"], 4, "result of an atomic"),
    (["out[i] = wp.atomic_exch(n, 0, i)"], 4, "result of an atomic"),
    (["out[i] = int(wp.atomic_add(x, 0, 1.0))"], 4, "only 32- or 64-bit integer adds"),
    (["x[0] += 1.0", "out[i] = int(x[0])"], 4, "read or stored to after"),
    (["x[n[i] + 1] += 0.1", "wp.atomic_max(x, n[i], 2.0)"], 4, "several kinds"),
    (["if wp.atomic_add(n, 0, 1) > 3:", "    out[wp.atomic_add(n, 1, 1)] = i"], 4, "depends"),
    (["x[i] *= 2.0", "if x[i] > 0.0:", "    out[wp.atomic_add(n, 0, 1)] = i"], 6, "depends"),
]


def kernel_of(folder, body, options=""):
    lines = "\n".join(f"    {line}" for line in body)
    header = "def k(n: wp.array[int], x: wp.array[float], out: wp.array[int]):\n    i = wp.tid()"
    return load(folder, f"@wp.kernel({options})\n{header}\n{lines}\n").k


@pytest.mark.parametrize(("body", "line", "reason"), ON_ONE_THREAD)
def test_a_launch_that_is_all_in_order_names_its_line_and_the_opt_out(tmp_path, body, line, reason):
    x = np.random.default_rng(0).normal(size=300).astype(np.float32)
    n = np.int32(np.arange(300) % 7 // 2)
    with pytest.warns(RuntimeWarning, match=f"one thread.*{reason}.*deterministic=False") as caught:
        on_both(kernel_of(tmp_path, body), 300, n, x, np.zeros(300, np.int32))
    assert [each.lineno for each in caught] == [line]
    assert "atom." in kernel_of(tmp_path, body, "deterministic=False").ptx()


@pytest.fixture
def in_parallel():
    with warnings.catch_warnings():
        warnings.filterwarnings("error", message=".*one thread")
        yield


@wp.kernel
def claim_in_rows(wanted: Table, owners: Table, lost: Table):
    row, k = wp.tid()
    lost[row, k] = wp.atomic_cas(owners, row, wanted[row, k], -1, k)


def test_rows_that_share_no_cells_run_side_by_side(in_parallel):
    wanted = np.random.default_rng(0).integers(9, size=(300, 20), dtype=np.int32)
    on_both(claim_in_rows, (300, 20), wanted, np.full((300, 9), -1, np.int32), 0 * wanted)


@wp.kernel
def reserve(count: Ints, worlds: Ints, x: Floats, used: Ints, peak: Floats, rows: Table):
    """As a physics engine gives rows to contacts."""
    i = wp.tid()
    if i >= count[0]:
        return
    world = worlds[i]
    if used[world] < rows.shape[1]:
        rows[world, wp.atomic_add(used, world, 1)] = i
        peak[world] += x[i]
        wp.atomic_max(peak, world, 0.5 * x[i])


def reserving(worlds, count, size):
    x = np.random.default_rng(1).normal(size=len(worlds)).astype(np.float32)
    outputs = np.zeros(size, np.int32), np.zeros(size, np.float32), np.zeros((size, 6), np.int32)
    return reserve, len(worlds), np.int32([count]), np.int32(worlds), x, *outputs


@pytest.mark.parametrize("size", [1, 200, 70_000], ids=["one key", "few keys", "long keys"])
def test_threads_with_one_key_take_turns(in_parallel, size):
    keys = np.random.default_rng(size).choice(size, min(size, 200), replace=False)
    worlds = np.random.default_rng(0).choice(keys, 1300)
    worlds[1100:] = -5000  # Left over, and so never loaded.
    on_both(*reserving(worlds, 1100, size))


def test_a_negative_key_is_the_same_cell_as_its_twin():
    on_both(*reserving([4, -1, 0, 4, -5, -1, 2] * 9, 63, 5))


@pytest.mark.parametrize(("worlds", "count"), [([0, 1, 9, 1, 7], 5), ([0, 1, -9, 1], 4)])
def test_a_bad_key_is_the_kernels_own_error(worlds, count):
    kernel, dim, *arguments = reserving(worlds, count, 3)
    with pytest.raises(IndexError, match="thread 2"):
        wp.launch(kernel, dim, [wp.array(x, device="cuda") for x in arguments], device="cuda")
        wp.synchronize()


@wp.kernel
def tickets(worlds: Ints, taken: Table, out: wp.array3d[int]):
    i, j, k = wp.tid()
    out[i, j, k] = wp.atomic_exch(taken, worlds[i], j, 100 * i + k)


def test_a_key_and_an_axis_both_keep_threads_apart(in_parallel):
    worlds = np.random.default_rng(0).integers(5, size=40, dtype=np.int32)
    on_both(tickets, (40, 7, 3), worlds, np.zeros((5, 7), np.int32), np.zeros((40, 7, 3), np.int32))


@pytest.mark.standin
def test_the_work_of_keyed_threads_grows_with_the_launch():
    def instructions(threads):
        before = standin.library().standin_thread_instructions()
        on_both(*reserving(np.arange(threads) // 50, threads, threads // 50))
        return standin.library().standin_thread_instructions() - before

    assert instructions(8000) < 5 * instructions(2000)


@wp.kernel
def leaders(x: wp.array2d[float], count: Ints, found: Ints, totals: Floats):
    row, k = wp.tid()
    total = wp.tile_sum(wp.tile(x[row, k]))[0]
    if x[row, k] * 8.0 > total:
        found[wp.atomic_add(count, 0, 1)] = 100 * row + k
    totals[row] = total


def test_a_block_that_takes_slots_is_folded():
    x = np.random.default_rng(0).exponential(size=(20, 32)).astype(np.float32) ** 3
    outputs = np.zeros(1, np.int32), np.zeros(640, np.int32), np.zeros(20, np.float32)
    _, count, *_ = on_both(leaders, (20, 32), x, *outputs, block_dim=32)
    assert count[0] > 20
