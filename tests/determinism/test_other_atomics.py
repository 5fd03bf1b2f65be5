"""Extremes, mixed kinds of atomic, consumed results, and sums that a thread observes."""

import math

import numpy as np
import pytest
from determinism.reference import cancelling, scattered, spread
from determinism.schedules import NATIVE, STRATEGIES, WIDTHS, check, check_against_python

import treadle as wp
from support.exact import exact_sum
from support.oracle import floats, ints

N = 10_003
BIG = 2.0**30


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_min_and_max_order_zeros_and_ignore_nan(dtype):
    @wp.kernel
    def extremes(x: wp.array2d[dtype], low: wp.array[dtype], high: wp.array[dtype]):
        i, j = wp.tid()
        wp.atomic_min(low, i, x[i, j])
        wp.atomic_max(high, j, x[i, j])

    def extreme(choose, values):
        numbers = [value for value in values.tolist() if not math.isnan(value)]
        return choose(numbers, key=lambda v: (v, math.copysign(1, v)), default=math.nan)

    rng, ways = np.random.default_rng(0), STRATEGIES if dtype is np.float32 else NATIVE
    for pool in [0.0, -0.0], [-0.0, 0.0], [math.nan, 0.0, -0.0], [math.nan, math.inf, -1e-7, 3]:
        # The first value is so common that many cells meet no other.
        odds = [0.995] + [0.005 / (len(pool) - 1)] * (len(pool) - 1)
        x = rng.choice(pool, (150, 150), p=odds).astype(dtype)
        start = rng.choice(pool, 150).astype(dtype)
        low = dtype([extreme(min, row) for row in np.column_stack([start, x])])
        high = dtype([extreme(max, row) for row in np.column_stack([start, x.T])])
        check(extremes, x.shape, [x, start, start], low, high, ways=ways)


@pytest.mark.parametrize("dtype", [np.int8, np.uint32, np.int64])
def test_integer_atomics(dtype):
    @wp.kernel
    def each_kind(
        x: wp.array[dtype],
        sums: wp.array[dtype],
        low: wp.array[dtype],
        high: wp.array[dtype],
        all_of: wp.array[dtype],
        any_of: wp.array[dtype],
        parity: wp.array[dtype],
    ):
        i = wp.tid()
        sums[i % 5] -= x[i]
        wp.atomic_min(low, i // 9, x[i])
        wp.atomic_max(high, 0, x[i])
        all_of[i // 2] &= x[i]
        any_of[i // 2] |= x[i]
        parity[0] ^= x[i]

    limits = np.iinfo(dtype)
    arrays = np.random.default_rng(1).integers(limits.min, limits.max, (7, N), dtype)
    check_against_python(each_kind, N, list(arrays))


def test_mixed_integer_atomics_on_one_cell_keep_thread_order():
    @wp.kernel
    def mixed(x: wp.array[int], out: wp.array[int]):
        i = wp.tid()
        out[i % 3] += x[i]
        wp.atomic_max(out, i % 2, -x[i])
        out[i % 5] ^= i

    x = np.random.default_rng(2).integers(-999, 999, N, np.int32)
    check_against_python(mixed, N, [x, np.zeros(5, np.int32)], ways=STRATEGIES)


def test_a_sum_stays_exact_beside_a_min_and_a_max():
    @wp.kernel
    def statistics(x: wp.array[float], out: wp.array[float]):
        i = wp.tid()
        wp.atomic_min(out, 0, x[i])
        wp.atomic_add(out, 1, x[i])
        wp.atomic_max(out, 2, x[i])

    _, x = cancelling(np.random.default_rng(3), np.float32, N, 1)
    expected = floats(x.min(), exact_sum(x, np.float32), x.max())
    check(statistics, N, [x, floats(0, 0, 0)], expected, ways=STRATEGIES)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_sum_is_rounded_when_another_kind_of_atomic_reaches_its_cell(dtype):
    @wp.kernel
    def clamped(cells: wp.array[int], x: wp.array[dtype], out: wp.array[dtype]):
        i = wp.tid()
        if i % 11 == 0:
            wp.atomic_max(out, cells[i], x[i])
        else:
            out[cells[i]] += x[i]

    rng = np.random.default_rng(4)
    cells, x = rng.integers(200, size=3000, dtype=np.int32), spread(rng, dtype, 3000, 8)
    terms = [[1] for _ in range(200)]
    for i, (cell, value) in enumerate(zip(cells, x, strict=True)):
        if i % 11 == 0:
            terms[cell] = [max(exact_sum(terms[cell], dtype), value)]
        else:
            terms[cell].append(value)
    expected = np.array([exact_sum(each, dtype) for each in terms])
    check(clamped, 3000, [cells, x, np.ones(200, dtype)], expected)


def test_a_vector_sum_is_rounded_only_in_the_component_that_a_max_reaches():
    @wp.kernel
    def partly(x: wp.array[float], vectors: wp.array[wp.vec2], scalars: wp.array[float]):
        i = wp.tid()
        vectors[0] += wp.vec2(x[i])
        wp.atomic_max(scalars, 1, -BIG)

    args = [floats(BIG, 1, -BIG), floats(0, 0)]
    check(partly, 3, args, floats(1, 0), views=lambda x, a: (x, a.reshape(1, 2), a))


@pytest.mark.parametrize("name", ["add", "min", "xor", "exch"])
def test_a_consumed_result_comes_in_thread_order(name):
    dtype = np.int32 if name == "xor" else np.float32

    @wp.kernel
    def consume(x: wp.array[dtype], cells: wp.array[dtype], seen: wp.array[dtype]):
        i = wp.tid()
        if name == "add":
            seen[i] = wp.atomic_add(cells, i % 3, x[i])
        elif name == "min":
            seen[i] = wp.atomic_min(cells, i % 3, x[i])
        elif name == "xor":
            seen[i] = wp.atomic_xor(cells, i % 3, x[i])
        else:
            seen[i] = wp.atomic_exch(cells, i % 3, x[i])

    x = spread(np.random.default_rng(5), np.float32, N, 20).astype(dtype)
    check_against_python(consume, N, [x, np.ones(3, dtype), np.zeros(N, dtype)])


def test_the_last_exchange_and_the_first_compare_and_swap_win():
    @wp.kernel
    def claim(first: wp.array[int], last: wp.array[int]):
        i = wp.tid()
        wp.atomic_cas(first, i % 7, -1, i)
        wp.atomic_exch(last, i % 7, i)

    check_against_python(claim, N, [np.full(7, -1, np.int32), np.zeros(7, np.int32)])


def test_a_hash_table_fills_in_thread_order():
    @wp.kernel
    def insert(keys: wp.array[int], table: wp.array[int]):
        key = keys[wp.tid()]
        place = key % table.shape[0]
        while wp.atomic_cas(table, place, -1, key) != -1:
            place = (place + 1) % table.shape[0]

    keys = np.random.default_rng(6).permutation(10 * N)[:N].astype(np.int32)
    check_against_python(insert, N, [keys, np.full(N * 3 // 2, -1, np.int32)])


def test_a_spin_lock_does_not_hang_the_lanes():
    @wp.kernel
    def locked(lock: wp.array[int], state: wp.array[int]):
        i = wp.tid()
        while wp.atomic_cas(lock, i % 2, 0, 1) != 0:
            pass
        state[i % 2] = state[i % 2] * 31 + i
        wp.atomic_exch(lock, i % 2, 0)

    check_against_python(locked, N, [ints(0, 0), ints(1, 2)], ways=WIDTHS)


@wp.func
def add_to(a: wp.array[float], i: int, value: float):
    return wp.atomic_add(a, i, value)


@wp.kernel
def load_after(x: wp.array2d[float], a: wp.array[float], seen: wp.array[float]):
    i = wp.tid()
    for k in range(x.shape[1]):
        a[i] += x[i, k]
    seen[i] = a[i]


@wp.kernel
def load_in_the_next_iteration(x: wp.array2d[float], a: wp.array[float], seen: wp.array[float]):
    i = wp.tid()
    for k in range(x.shape[1]):
        seen[i] = a[i]
        a[i] += x[i, k]


@wp.kernel
def load_after_a_helper(x: wp.array2d[float], a: wp.array[float], seen: wp.array[float]):
    i = wp.tid()
    for k in range(x.shape[1]):
        add_to(a, i, x[i, k])
    seen[i] = a[i]


@wp.kernel
def store_after_a_helper(x: wp.array2d[float], a: wp.array[float], seen: wp.array[float]):
    i = wp.tid()
    add_to(a, i, x[i, 0])
    add_to(a, i, x[i, 1])
    a[i] = x[i, 2]


@wp.kernel
def load_that_no_thread_reaches(x: wp.array2d[float], a: wp.array[float], seen: wp.array[float]):
    i = wp.tid()
    a[i // 4] += x[i, 0]
    if x[i, 1] == 0.0:
        seen[i] = a[i]


@pytest.mark.parametrize(
    "kernel",
    [
        load_after,
        load_in_the_next_iteration,
        load_after_a_helper,
        store_after_a_helper,
        load_that_no_thread_reaches,
    ],
    ids=lambda kernel: kernel.key,
)
def test_an_observed_sum_is_ordinary_adds(kernel):
    x = spread(np.random.default_rng(7), np.float32, (2001, 5), 8)
    args = [x, np.ones(2001, np.float32), np.zeros(2001, np.float32)]
    check_against_python(kernel, 2001, args)


def test_a_sum_is_not_observed_past_a_return():
    @wp.kernel
    def early(x: wp.array[float], a: wp.array[float]):
        i = wp.tid()
        if i > 0:
            a[0] += x[i]
            return
        a[1] = 5.0

    _, x = cancelling(np.random.default_rng(8), np.float32, 999, 1)
    x = np.concatenate([floats(0), x])
    check(early, 1000, [x, floats(0, 0)], scattered(floats(0, 5), np.zeros(1000, int), x))


def test_observing_one_array_leaves_the_sums_of_another_exact():
    @wp.kernel
    def two(x: wp.array[float], observed: wp.array[float], other: wp.array[float]):
        i = wp.tid()
        observed[0] += x[i]
        other[0] += x[i] * observed[1]

    check(two, 3, [floats(BIG, 1, -BIG), floats(0, 1), floats(0)], floats(0, 1), floats(1))
