"""Float sums are exact and rounded once, whichever way their records are kept."""

import math
from fractions import Fraction

import numpy as np
import pytest

from support.exact import rounded
from support.oracle import assert_same_bits
from support.records import (
    PAGE,
    Records,
    assert_replay_gives,
    exact_sums,
    page_aligned,
    replay,
)

FLOATS = [np.float16, np.float32, np.float64]
INF, NAN = math.inf, math.nan


def ordinary(rng, dtype, count):
    return rng.standard_normal(count).astype(dtype)


def spread_out(rng, dtype, count):
    """Far enough apart that sums in doubles often round."""
    return (rng.standard_normal(count) * 2.0 ** -rng.integers(70, size=count)).astype(dtype)


def any_finite(rng, dtype, count):
    size = np.dtype(dtype).itemsize
    values = np.frombuffer(rng.bytes(count * size), dtype)
    return np.where(np.isfinite(values), values, dtype(1))


def extreme(rng, dtype, count):
    info = np.finfo(dtype)
    sizes = np.array([0, info.smallest_subnormal, info.tiny, 1, info.max / 2, info.max], dtype)
    return rng.choice(np.concatenate([sizes, -sizes]), count)


def some_not_finite(rng, dtype, count):
    values = spread_out(rng, dtype, count)
    values[rng.integers(count, size=40)] = rng.choice([INF, INF, -INF, NAN], 40)
    return values


# The number of cells, and where the records go.
def one_cell(rng):
    return 8, np.full(6000, 2)


def few_records(rng):
    return 3 * PAGE, rng.choice(rng.integers(3 * PAGE - 8, size=40), 200)


def one_dense_page(rng):
    return 300, rng.integers(290, size=10000)


def dense_span(rng):
    edges = np.arange(1, 3)[:, None] * PAGE + np.arange(-70, 70)
    return 3 * PAGE, rng.choice(edges.ravel(), 14000)


def long_lists(rng):
    """Too far apart for a span: one page outgrows its list, and others stay lists."""
    hot, warm = rng.integers(PAGE - 99, PAGE, 11000), rng.integers(200, size=3000) + 500 * PAGE
    return 501 * PAGE, rng.permutation(np.concatenate([hot, warm, np.arange(300) * PAGE]))


TRAFFIC = [one_cell, few_records, one_dense_page, dense_span, long_lists]


def check(start, *streams, offset=0):
    assert_replay_gives(exact_sums(start, *streams), start, *streams, offset=offset)


def starting_values(rng, draw, dtype, count):
    return np.resize(draw(rng, dtype, 1009), count)


@pytest.mark.parametrize("traffic", TRAFFIC)
@pytest.mark.parametrize("draw", [ordinary, spread_out, any_finite, extreme, some_not_finite])
@pytest.mark.parametrize("dtype", FLOATS)
def test_a_sum_is_exact(dtype, draw, traffic):
    rng = np.random.default_rng(1)
    cells, index = traffic(rng)
    check(starting_values(rng, draw, dtype, cells), Records(index, draw(rng, dtype, len(index))))


@pytest.mark.parametrize("traffic", TRAFFIC)
@pytest.mark.parametrize("dtype", FLOATS)
def test_the_smallest_terms_survive_when_all_others_cancel(dtype, traffic):
    rng = np.random.default_rng(2)
    cells, index = traffic(rng)
    index = index[: len(index) // 2]
    noise = any_finite(rng, dtype, len(index))
    least = np.finfo(dtype).smallest_subnormal
    survivors = np.unique(index)
    values = np.concatenate([noise, -noise, np.full(len(survivors), least)])
    order = rng.permutation(len(values))
    records = Records(np.concatenate([index, index, survivors])[order], values[order])
    expected = np.zeros(cells, dtype)
    expected[survivors] = least
    assert_replay_gives(expected, np.zeros(cells, dtype), records)


@pytest.mark.parametrize("traffic", TRAFFIC)
@pytest.mark.parametrize(
    ("dtype", "width"),
    [(np.float16, 3), *((np.float32, width) for width in (2, 3, 4, 6)), (np.float64, 5)],
)
def test_wide_records_reach_consecutive_cells_across_pages(dtype, width, traffic):
    rng = np.random.default_rng(3)
    cells, index = traffic(rng)
    values = spread_out(rng, dtype, len(index) * width)
    values[:: len(values) // 5] = np.finfo(dtype).max / 8
    offset = PAGE - 4 if traffic in (one_cell, one_dense_page) else 0
    check(np.ones(cells, dtype), Records(index, values), offset=offset)


@pytest.mark.parametrize("traffic", TRAFFIC)
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_sinks_of_other_widths_and_wider_values_share_one_rounding(dtype, traffic):
    rng = np.random.default_rng(4)
    cells, index = traffic(rng)
    huge = any_finite(rng, np.float64, 50)
    check(
        starting_values(rng, ordinary, dtype, cells),
        Records(index, spread_out(rng, dtype, len(index))),
        Records(index[::2], spread_out(rng, np.float32, 3 * len(index[::2]))),
        Records(index[::3], spread_out(rng, np.float64, len(index[::3]))),
        Records(np.tile(index[:50], 2), np.concatenate([huge, -huge])),
    )


def hard_cases(dtype):
    """Each is a starting value, the doubles added to it, and the result."""
    info = np.finfo(dtype)
    ulp, most, least = float(info.eps), float(info.max), float(info.smallest_subnormal)
    top_ulp = 2.0 ** (info.maxexp - 1) * ulp
    cases = [
        (1, [ulp / 2], 1),
        (1 + ulp, [ulp / 2], 1 + 2 * ulp),
        (1, [ulp / 4, ulp / 4, ulp / 4], 1 + ulp),
        (most, [most, most, -most, -most], most),
        (most, [top_ulp / 2], INF),
        (most, [top_ulp / 2, -5e-324], most),
        (-most, [-most], -INF),
        (1, [1.7e308, 1.7e308, -1.7e308, -1.7e308], 1),
        (0, [1.7e308, 1.7e308, -INF], -INF),
        (INF, [-1.7e308, -1.7e308], INF),
        (1, [INF, 1e-30, 1], INF),
        (1, [INF, -INF], NAN),
        (-INF, [INF], NAN),
        (NAN, [1], NAN),
        (float(info.tiny), [-least], float(info.tiny) - least),
        (-0.0, [-0.0, -0.0], -0.0),
        (-0.0, [0.0], 0.0),
        (0.0, [-0.0], 0.0),
        (-0.0, [1, -1], 0.0),
        (-1, [1], 0.0),
        (-0.0, [1e308, -1e308], 0.0),
    ]
    for nudge in (2.0**-80, 2.0**-200, 5e-324):  # Rounding twice would miss it.
        cases += [(1, [ulp / 2, nudge], 1 + ulp), (1 + ulp, [ulp / 2, -nudge], 1 + ulp)]
        cases += [(nudge if dtype is np.float64 else least, [4096, 2048 * ulp], 4096 * (1 + ulp))]
    if dtype is not np.float64:
        cases += [(0, [least / 2], 0.0), (0, [least / 2, 5e-324], least), (0, [-5e-324], -0.0)]
    return cases


@pytest.mark.parametrize("padding", [0, 100, 2000])
@pytest.mark.parametrize("dtype", FLOATS)
def test_ties_overflow_and_signed_zeros(dtype, padding):
    """Padding with -0.0 changes no sum, but moves it from lists to lanes and to dense pages."""
    for start, terms, result in hard_cases(dtype):
        for cells in (1, 128):
            values = np.concatenate([np.full(padding, -0.0), np.repeat(terms, cells)])
            records = Records(np.arange(-padding, len(values) - padding) % cells, values)
            actual = replay(page_aligned(np.full(cells, start, dtype)), records)
            assert_same_bits(actual, np.full(cells, result, dtype))


@pytest.mark.parametrize("copies", [1, 64])
@pytest.mark.parametrize("dtype", FLOATS)
def test_hard_cases_do_not_disturb_their_neighbours(dtype, copies):
    starts, terms, results = zip(*hard_cases(dtype) * copies, strict=True)
    index = np.repeat(np.arange(len(terms)), [len(values) for values in terms])
    records = Records(index, np.concatenate(terms, dtype=np.float64))
    assert_replay_gives(np.array(results, dtype), np.array(starts, dtype), records)


def test_doubles_that_are_cut_in_two_keep_their_zeros_and_nans():
    faint_nan = np.uint64(0x7FF0_0000_0000_0001).view(np.float64)  # Its upper half is infinite.
    values = np.array([-0.0, 0.0, faint_nan, -INF, -5e-324, 1 + 2.0**-52])
    records = Records(np.arange(6000) % 6, np.tile(values, 1000))
    expected = [-0.0, 0.0, NAN, -INF, 1000 * values[4], 1000 * values[5], -0.0]
    assert_replay_gives(np.array(expected), np.full(7, -0.0), records)


def test_every_half_is_read_and_every_half_tie_is_rounded():
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    index, zeros = np.arange(len(halves)), np.full(len(halves), -0.0, np.float16)
    assert_same_bits(replay(zeros.copy(), Records(index, halves)), halves)
    finite = halves[:0x7C00].astype(np.float64)
    ties = (finite + np.append(finite[1:], 2.0**16)) / 2
    for values in (ties, np.nextafter(ties, 0), -np.nextafter(ties, INF)):
        with np.errstate(over="ignore"):
            expected = values.astype(np.float16)
        actual = replay(zeros[: len(ties)].copy(), Records(index[: len(ties)], values))
        assert_same_bits(actual, expected)


@pytest.mark.parametrize("pages", [40, 300, 600])
def test_a_large_target_keeps_what_plain_addition_loses(pages):
    """Whole numbers, so that NumPy's sum in doubles is exact too."""
    rng = np.random.default_rng(5)
    index = rng.integers(pages * PAGE, size=800_000)
    values = rng.integers(-(2**24), 2**24, len(index)).astype(np.float32)
    start = np.full(pages * PAGE, 2**25, np.float32)
    expected = (start + np.bincount(index, values, len(start))).astype(np.float32)
    assert_replay_gives(expected, start, Records(index, values))


def test_the_oracle_rounds_as_python_does():
    rng = np.random.default_rng(6)
    for a, b in any_finite(rng, np.float64, 600).reshape(-1, 2).tolist():
        assert rounded(Fraction(a) * Fraction(b), np.float64) == a * b
