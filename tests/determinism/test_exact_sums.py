"""A float cell ends as its starting value plus all contributions, rounded once."""

import functools
import math

import numpy as np
import pytest
from determinism.reference import cancelling, scattered, spread
from determinism.schedules import EVERY, STRATEGIES, WIDTHS, check

import treadle as wp
from support.exact import exact_sum
from support.oracle import floats, ints

FLOATS = [np.float16, np.float32, np.float64]
each_float = pytest.mark.parametrize("dtype", FLOATS)


@functools.cache
def scatter(dtype):
    @wp.kernel
    def scatter(cells: wp.array[int], x: wp.array[dtype], out: wp.array[dtype]):
        i = wp.tid()
        wp.atomic_add(out, cells[i], x[i])

    return scatter


@functools.cache
def total(dtype):
    @wp.kernel
    def total(x: wp.array[dtype], out: wp.array[dtype]):
        out[0] += x[wp.tid()]

    return total


@functools.cache
def segments(dtype):
    @wp.kernel
    def segments(bounds: wp.array[int], x: wp.array[dtype], out: wp.array[dtype]):
        i = wp.tid()
        for k in range(bounds[i], bounds[i + 1]):
            out[i] -= x[k]

    return segments


def hard_sums(dtype):
    """Lists of terms, the first of which is the cell's starting value."""
    info = np.finfo(dtype)
    top, tiny, half = float(info.max), float(info.smallest_subnormal), float(info.eps) / 2
    half_top = math.ldexp(half, info.maxexp - 1)
    return [
        [1, half],
        [1, half, tiny],
        [1, half, -tiny],
        [1 + 2 * half, half, top, -top],
        [1, -half / 2, -tiny],
        [top, tiny, -top],
        [tiny, top, top, top, -top, -top, -top],
        [top, top, -top],
        [top, top, top, -top],
        [top, half_top / 2, half_top / 2],
        [top, half_top, -tiny],
        [-top, -half_top, -tiny],
        [float(info.smallest_normal), -tiny, -tiny, tiny],
        [0, top, top, top, -math.inf],
        [math.inf, -top, -top, -top],
        [1, math.inf, 2, -math.inf],
        [-math.inf, math.inf],
        [1, 2, math.nan, math.inf],
        [math.nan, 1],
        [-0.0],
        [-0.0, -0.0, -0.0],
        [-0.0, -0.0, 0.0],
        [0.0, -0.0],
        [-0.0, 1, -1],
        [-1, 1, -0.0],
    ]


def test_the_oracle_agrees_with_fsum():
    rng = np.random.default_rng(0)
    for octaves in (2, 60, 900):
        for terms in spread(rng, np.float64, (50, 9), octaves):
            assert exact_sum(terms, np.float64) == math.fsum(terms)
    assert exact_sum([2048, 1, 2**-24], np.float16) == 2050
    assert exact_sum([65504, 16], np.float16) == math.inf


@each_float
@pytest.mark.parametrize("cell_count", [1, 37, 3000, 300_000])
def test_scattered_values_that_cancel(dtype, cell_count):
    rng = np.random.default_rng(cell_count)
    cells, x = cancelling(rng, dtype, 6001, cell_count)
    start = spread(rng, dtype, cell_count, octaves=6)
    expected = scattered(start, cells, x)
    ways = (*WIDTHS, ("ordered", None))
    check(scatter(dtype), len(x), [cells, x, start], expected, ways=ways)


@each_float
@pytest.mark.parametrize("count", [1, 7, 67, 20_003])
def test_one_cell(dtype, count):
    cells, x = cancelling(np.random.default_rng(count), dtype, count, 1)
    start = np.array([0.1, -0.0], dtype)
    check(total(dtype), count, [x, start], scattered(start, cells, x), ways=EVERY)


@each_float
def test_loops_of_uneven_length(dtype):
    rng = np.random.default_rng(1)
    cells, x = cancelling(rng, dtype, 12_000, 400)
    cells[cells % 7 == 3] = 100
    order = np.argsort(cells, kind="stable")
    cells, x = cells[order], x[order]
    bounds = np.searchsorted(cells, np.arange(402)).astype(np.int32)
    start = spread(rng, dtype, 401, octaves=6)
    check(segments(dtype), 401, [bounds, x, start], scattered(start, cells, -x), ways=EVERY)


@each_float
@pytest.mark.parametrize("padding", [0, 5000], ids=["adjacent", "far apart"])
def test_ties_overflow_infinities_and_zeros(dtype, padding):
    rng = np.random.default_rng(2)
    sums = hard_sums(dtype)
    start = np.array([terms[0] for terms in sums], dtype)
    expected = np.array([exact_sum(terms, dtype) for terms in sums])
    # Adding -0.0 changes nothing, but moves the terms to other lanes and workers.
    rows = [rng.permutation(np.array(terms[1:] + [-0.0] * padding, dtype)) for terms in sums]
    x, lengths = np.concatenate(rows), [len(row) for row in rows]
    cells = np.repeat(np.arange(len(sums), dtype=np.int32), lengths)
    bounds, order = np.cumsum([0, *lengths], dtype=np.int32), rng.permutation(len(x))

    check(scatter(dtype), len(x), [cells[order], x[order], start], expected, ways=WIDTHS)
    check(segments(dtype), len(sums), [bounds, -x, start], expected, ways=EVERY)
    for k, row in enumerate(rows):
        cell = slice(k, k + 1)
        check(total(dtype), len(row), [row, start[cell]], expected[cell], ways=WIDTHS)


@each_float
@pytest.mark.parametrize("cell_count", [1, 256, 70_000])
def test_a_launch_that_every_worker_shares(dtype, cell_count):
    rng = np.random.default_rng(3)
    cells, x = cancelling(rng, dtype, 900, cell_count)
    start = np.ones(cell_count, dtype)
    expected = scattered(start, cells, x)
    noise, homes = spread(rng, dtype, 150_000), rng.integers(cell_count, size=150_000)
    cells = np.concatenate([homes, cells, homes[::-1]], dtype=np.int32)
    x = np.concatenate([noise, x, -noise[::-1]])
    check(scatter(dtype), len(x), [cells, x, start], expected)
    if cell_count == 1:
        check(total(dtype), len(x), [x, start], expected)


def test_float16_counts_past_2048():
    one = np.ones(60_000, np.float16)
    check(total(np.float16), len(one), [one, np.zeros(1, np.float16)], np.float16([60_000]))


def test_each_launch_rounds_once_and_leaves_nothing_behind():
    out, small = floats(1), floats(2**-25, 2**-25)
    for _ in range(4):
        wp.launch(total(np.float32), 2, [small, out])
    assert out[0] == 1
    wp.launch(total(np.float32), 8, [np.tile(small, 4), out])
    assert out[0] == 1 + 2**-22


def test_a_failed_launch_leaves_nothing_behind():
    cells, x = np.arange(50_000, dtype=np.int32) % 3, np.ones(50_000, np.float32)
    out = np.zeros(3, np.float32)
    cells[-1] = 3
    with pytest.raises(IndexError, match="thread 49999"):
        wp.launch(scatter(np.float32), len(x), [cells, x, out])
    out[:] = 0
    wp.launch(scatter(np.float32), 4, [cells, x, out])
    assert out.tolist() == [2, 1, 1]


def test_a_product_is_rounded_before_it_is_added():
    @wp.kernel
    def add_square(x: wp.array[float], out: wp.array[float]):
        i = wp.tid()
        out[i] += x[i] * x[i]

    x, start = np.full(37, 1 + 2**-12, np.float32), np.full(37, -1 - 2**-11, np.float32)
    check(add_square, 37, [x, start], np.zeros(37, np.float32), ways=STRATEGIES)


@each_float
def test_one_contribution_to_a_threads_own_cell(dtype):
    @wp.kernel
    def own(x: wp.array[dtype], out: wp.array[dtype]):
        i = wp.tid()
        wp.atomic_sub(out, i, x[i])

    rng = np.random.default_rng(4)
    x, start = spread(rng, dtype, (2, 1001), octaves=14)
    x[:4], start[:4] = [0.0, -0.0, 0.0, -0.0], [0.0, 0.0, -0.0, -0.0]
    check(own, 1001, [x, start], scattered(start, np.arange(1001), -x))


def test_a_threads_own_cell_is_exact_after_a_load_and_a_store():
    @wp.kernel
    def restart(x: wp.array2d[float], out: wp.array[float]):
        i = wp.tid()
        out[i] = out[i] * 2.0
        out[i] += x[i, 0]
        out[i] += x[i, 1]
        out[i] -= x[i, 0]

    rng = np.random.default_rng(5)
    x, start = spread(rng, np.float32, (9001, 2), 40), spread(rng, np.float32, 9001, 40)
    check(restart, 9001, [x, start], start * 2 + x[:, 1], ways=STRATEGIES)


def test_vectors_matrices_and_their_components():
    @wp.kernel
    def composite(
        cells: wp.array[int],
        x: wp.array[wp.vec3],
        y: wp.array[wp.mat22d],
        v: wp.array[wp.vec3],
        m: wp.array[wp.mat22d],
    ):
        i = wp.tid()
        c = cells[i]
        wp.atomic_add(v, c, x[i])
        v[0].y -= x[i].z
        v[c][i % 3] += x[i].x
        wp.atomic_sub(m, c, y[i])
        m[1][i % 2, 1] += y[i][0, 0]
        m[c][1] += y[i][0]

    rng, n = np.random.default_rng(6), 2001
    cells, i = rng.integers(300, size=n, dtype=np.int32), np.arange(n)
    x, y = spread(rng, np.float32, (n, 3), 12), spread(rng, np.float64, (n, 2, 2), 30)
    v, m = spread(rng, np.float32, (300, 3), 12), spread(rng, np.float64, (300, 2, 2), 30)

    def summed(start, *parts):
        positions = np.arange(start.size).reshape(start.shape)
        where = np.concatenate([positions[index].ravel() for index, _ in parts])
        values = np.concatenate([values.ravel() for _, values in parts])
        return scattered(start.ravel(), where, values).reshape(start.shape)

    v_end = summed(v, (cells, x), ((0 * i, 1), -x[:, 2]), ((cells, i % 3), x[:, 0]))
    m_end = summed(m, (cells, -y), ((1, i % 2, 1), y[:, 0, 0]), ((cells, 1), y[:, 0]))
    check(composite, n, [cells, x, y, v, m], v_end, m_end, ways=STRATEGIES)


@wp.func
def deposit(row: wp.array[float], cell: int, value: float):
    return wp.atomic_add(row, cell, value)


@wp.func
def deposit_row(grid: wp.array2d[float], row: int, count: int, value: float):
    for k in range(count):
        if k == 5:
            return
        deposit(grid[row], -1 - k, value)


def test_helpers_rows_and_a_result_that_the_caller_drops():
    @wp.kernel
    def nested(rows: wp.array[int], x: wp.array[float], grid: wp.array2d[float]):
        i = wp.tid()
        deposit_row(grid, rows[i], i % 8, x[i])

    rows, x = cancelling(np.random.default_rng(7), np.float32, 3001, 900)
    threads, k = np.nonzero(np.arange(5) < np.arange(len(x))[:, None] % 8)
    start = np.ones((900, 6), np.float32)
    expected = scattered(start, (rows[threads], -1 - k), x[threads])
    check(nested, len(x), [rows, x, start], expected, ways=WIDTHS)


@wp.kernel
def margins(x: wp.array2d[float], rows: wp.array[float], columns: wp.array[float]):
    i, j = wp.tid()
    rows[i] += x[i, j]
    if x[i, j] > 0.0:
        columns[j] += x[i, j]


@pytest.mark.parametrize("shape", [(2001, 3), (83, 101), (1, 5000)])
def test_row_and_column_sums(shape):
    x = spread(np.random.default_rng(8), np.float32, shape, 12)
    rows, columns = np.ones(shape[0], np.float32), np.full(shape[1], -0.0, np.float32)
    i, j = np.indices(shape)
    expected = scattered(rows, i, x), scattered(columns, j[x > 0], x[x > 0])
    check(margins, shape, [x, rows, columns], *expected, ways=STRATEGIES)


def test_an_add_that_no_thread_reaches_touches_nothing():
    @wp.kernel
    def guarded(x: wp.array[float], cell: int, absent: wp.array[float], out: wp.array[float]):
        i = wp.tid()
        if x[i] > 1.0:
            out[cell] += x[i]
        if absent:
            absent[0] += x[i]

    x, start = np.ones(999, np.float32), floats(-0.0)
    check(guarded, 999, [x, 1 << 30, None, start], start)


def test_the_target_may_be_chosen_at_run_time():
    @wp.kernel
    def either(flag: int, x: wp.array[float], a: wp.array[float], b: wp.array[float]):
        i = wp.tid()
        target = a
        if flag == 1:
            target = b
        target[0] += x[i]
        a[0] += 1.0

    x = floats(2**30, 1, -(2**30))
    check(either, 3, [0, x, floats(0), floats(0)], floats(4), floats(0))
    check(either, 3, [1, x, floats(0), floats(0)], floats(3), floats(1))


def test_negative_indices_name_the_same_cells():
    args = [ints(1, -1, 1), floats(2**30, 1, -(2**30)), floats(0, 0)]
    check(scatter(np.float32), 3, args, floats(0, 1))
