"""Each way in which a GPU orders atomics gives the CPU's bits, at the sizes that choose it."""

from typing import Any

import numpy as np
import pytest

import treadle as wp
from support.both_devices import on_both
from support.oracle import assert_same_bits

Floats, Ints = wp.array[float], wp.array[int]
FLOAT_TYPES = [np.float16, np.float32, np.float64]


def any_bits(random, dtype, count):
    """Finite floats from the whole range of exponents."""
    values = np.frombuffer(random.bytes(count * np.dtype(dtype).itemsize), dtype)
    return np.where(np.isfinite(values), values, dtype(1))


@wp.kernel
def scatter(cells: Ints, x: wp.array[Any], out: wp.array[Any]):
    out[cells[wp.tid()]] += x[wp.tid()]


@wp.kernel
def total(x: wp.array[Any], out: wp.array[Any]):
    out[0] += x[wp.tid()]


@pytest.mark.parametrize("dtype", FLOAT_TYPES)
@pytest.mark.parametrize("cells", [1, 300, 100_000], ids=["whole warps", "dense", "hashed"])
def test_sums_are_exact_over_the_whole_range(dtype, cells):
    random = np.random.default_rng(cells)
    big, where = any_bits(random, dtype, 700), random.integers(min(cells, 400), size=700)
    tiny = np.finfo(dtype).smallest_subnormal * random.integers(-9, 9, 700).astype(dtype)
    near_one = random.normal(size=700).astype(dtype)
    start = any_bits(random, dtype, cells)
    for terms in [big, -big, tiny], [big, tiny], [near_one, near_one * dtype(2**-11)]:
        order = random.permutation(700 * len(terms))
        x, at = np.concatenate(terms)[order], np.int32(np.tile(where, len(terms))[order])
        for first in start, np.zeros_like(start):
            on_both(scatter, len(x), at, x, first)
            on_both(total, len(x), x, first[:1])


@pytest.mark.parametrize("dtype", FLOAT_TYPES)
def test_zeros_ties_and_infinities(dtype):
    limits, inf = np.finfo(dtype), np.inf
    half, least = limits.eps / 2, limits.smallest_subnormal
    cases = [
        [-0.0, -0.0, -0.0], [-0.0, -0.0, 0.0], [-0.0, 1, -1], [1, -1, -0.0], [0.0, -0.0, -0.0],
        [1, half, 0], [1, half, least], [1 + 2 * half, half, 0], [-1, -half, -least],
        [limits.max, limits.max, -limits.max], [limits.max, limits.max, 0], [-0.0, inf, 0.0],
        [1, inf, -inf], [inf, 1, 1], [np.nan, 1, 1], [1, np.nan, inf], [limits.tiny, -least, 0],
    ]  # fmt: skip
    table = np.array(cases, dtype)
    at = np.repeat(np.arange(len(cases), dtype=np.int32), 2)
    on_both(scatter, len(at), at, table[:, 1:].ravel(), table[:, 0].copy())
    for start, *terms in table:
        x = np.array([*terms, *[-0.0] * 62], dtype)
        on_both(scatter, 64, np.zeros(64, np.int32), x, np.array([start]))
        on_both(total, 64, x, np.array([start]))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_limb_that_overflows_carries(sign):
    x = np.full(3000, sign * np.nextafter(np.float32(4), np.float32(0)))
    *_, out = on_both(
        scatter, 3000, np.arange(3000, dtype=np.int32) % 2, x, np.zeros(2, np.float32)
    )
    assert out[0] == np.float32(1500 * float(x[0]))


def test_views_that_overlap_share_their_limbs():
    @wp.kernel
    def k(x: Floats, a: Floats, b: Floats):
        a[wp.tid() % 5] += x[wp.tid()]
        b[wp.tid() % 3] -= x[wp.tid()] * 0.75

    results, x = [], any_bits(np.random.default_rng(0), np.float32, 200) * np.float32(0.001)
    for device in "cpu", "cuda":
        out = wp.ones(12, device=device)
        wp.launch(k, 200, [wp.array(x, device=device), out[9::-2], out[3:6]], device=device)
        results.append(out.numpy())
    assert_same_bits(*results)


def test_a_thread_s_own_sum_is_rounded_where_another_kind_meets_it():
    @wp.kernel
    def k(x: Floats, n: int, out: Floats):
        i = wp.tid()
        for j in range(n):
            out[i] += x[j]
            if j == i:
                wp.atomic_max(out, i, 0.5)

    x = np.float32([1e30, 1, -1e30, 2**-30, -1, 3])
    assert on_both(k, 6, x, 6, np.zeros(6, np.float32))[1].tolist() == [3, 2, 3, 3, 3.5, 3]


@wp.kernel
def reserve(keys: Ints, counters: wp.array[Any], slots: wp.array2d[Any]):
    i = wp.tid()
    slots[i, 0] = wp.atomic_add(counters, keys[i], counters.dtype(i % 5 - 1))
    if i % 3 == 0:
        slots[i, 1] = wp.atomic_sub(counters, keys[i // 2], counters.dtype(7))


@pytest.mark.parametrize("dtype", [np.int32, np.uint64])
@pytest.mark.parametrize(
    ("threads", "cells"),
    [(5, 1), (9000, 1), (3000, 200), (3000, 5000), (1500, 70_000)],
    ids=["one tile", "many tiles", "in parts", "sorted", "sorted by four digits"],
)
def test_slots_go_out_in_thread_order(dtype, threads, cells):
    random = np.random.default_rng(cells)
    keys = np.int32(random.choice(random.integers(cells, size=300), threads))
    counters = np.frombuffer(random.bytes(cells * np.dtype(dtype).itemsize), dtype)
    on_both(reserve, threads, keys, counters.copy(), np.zeros((threads, 2), dtype))


def test_slots_in_loops_and_in_rows_of_their_own():
    @wp.kernel
    def k(counters: wp.array2d[int], last: wp.array2d[int]):
        row, i = wp.tid()
        for j in range(i % 4):
            last[row, i] += wp.atomic_add(counters, row, i * j % counters.shape[1], row + j)

    for cells in 1, 3000:
        on_both(k, (3, 500), np.ones((3, cells), np.int32), np.zeros((3, 500), np.int32))


def test_slots_may_depend_on_what_a_thread_reads_before_it_writes():
    @wp.kernel
    def k(alive: Ints, count: Ints, dead: Ints):
        i = wp.tid()
        if alive[i] == 1:
            dead[wp.atomic_add(count, 0, 1)] = i
        alive[i] -= 1

    alive, zeros = np.arange(90, dtype=np.int32) % 3, np.zeros(30, np.int32)
    assert on_both(k, 90, alive, zeros[:1], zeros)[2].tolist() == list(range(1, 90, 3))


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.float64])
def test_the_last_of_several_exchanges_stays(dtype):
    @wp.kernel
    def k(cells: Ints, out: wp.array[Any]):
        i = wp.tid()
        wp.atomic_exch(out, cells[i], out.dtype(i))
        wp.atomic_exch(out, cells[i // 2], out.dtype(300 - i) / out.dtype(3))

    cells = np.int32(np.random.default_rng(0).integers(40, size=300))
    on_both(k, 300, cells, np.ones(50, dtype))


def test_the_lowest_failing_thread_is_reported_and_later_launches_work():
    cells = np.int32([0] * 700 + [5, 6] * 150)
    arguments = [wp.array(x, device="cuda") for x in (cells, np.ones(1000), np.zeros(2))]
    with pytest.raises(IndexError, match=r"thread 700: index 5 is out of bounds for `out`"):
        wp.launch(scatter, 1000, arguments, device="cuda")
        wp.synchronize()
    assert on_both(scatter, 700, cells, np.ones(1000), np.zeros(2))[2].tolist() == [700, 0]


def test_a_log_has_room_for_the_trips_that_the_arguments_allow():
    @wp.kernel
    def sweep(x: wp.array2d[float], limits: Ints):
        i = wp.tid()
        for j in range(1, x.shape[1]):
            x[i, j] = x[i, j] * x[i, j - 1]

    @wp.kernel
    def unbounded(x: wp.array2d[float], limits: Ints):
        i = wp.tid()
        for j in range(1, limits[i]):
            x[i, j] = x[i, j] * x[i, j - 1]

    def gradient(kernel, device):
        x = wp.array(
            np.float32(np.linspace(0.5, 1.5, 2100).reshape(300, 7)),
            device=device,
            requires_grad=True,
        )
        with wp.Tape() as tape:
            wp.launch(kernel, 300, [x, wp.full(300, 7, dtype=int, device=device)], device=device)
        tape.backward(grads={x: wp.ones_like(x)})
        return x.grad.numpy()

    assert_same_bits(gradient(sweep, "cuda"), gradient(unbounded, "cpu"))
    with pytest.raises(wp.CompileError, match=r"atomics.py:\d+:\d+: .* log of known length"):
        gradient(unbounded, "cuda")


def test_a_field_may_lie_on_the_gpu():
    @wp.kernel
    def k(f: Floats):
        f[wp.tid()] = float(wp.tid())

    data, where = wp.zeros(4, device="cuda"), wp.fields.domain({wp.fields.Dimension("I"): (-2, 2)})
    wp.launch(k, where, [wp.fields.as_field(where, data)], device="cuda")
    assert data.numpy().tolist() == [-2, -1, 0, 1]


def test_a_failed_thread_does_not_hold_up_a_warp_that_flushes_its_sums():
    @wp.kernel
    def gathered_total(x: wp.array[float], indices: wp.array[int], total: wp.array[float]):
        total[0] += x[indices[wp.tid()]]

    indices = np.where(np.arange(100) == 37, 500, 0).astype(np.int32)
    with wp.ScopedDevice("cuda:0"):
        wp.launch(gathered_total, 100, [wp.ones(4), wp.array(indices), total := wp.zeros(1)])
        with pytest.raises(IndexError, match="thread 37"):
            wp.synchronize()
    assert total.list() == [99]
