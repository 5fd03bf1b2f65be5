"""Integer updates, and float min and max, give the same cells in any order."""

import numpy as np
import pytest

from support.records import (
    PAGE,
    THREAD_COUNTS,
    Records,
    assert_replay_gives,
    launcher,
    page_aligned,
)
from support.threads import using_threads
from treadle import _native

INTEGERS = [f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)]
UFUNCS = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
CELLS = 40 * PAGE


def any_bits(rng, dtype, count):
    return np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype).copy()


def mixed_traffic(rng):
    """One cell, one page, a span of pages, and then strays among them."""
    return np.concatenate(
        [
            np.full(3000, 7),
            rng.integers(100, 1500, 5000),
            rng.integers(2 * PAGE - 900, 2 * PAGE + 900, 5000),
            rng.integers(CELLS - 3, size=2000),
        ]
    )


@pytest.mark.parametrize("update", UFUNCS)
@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_updates_wrap_and_respect_signs(dtype, update):
    rng = np.random.default_rng(1)
    start, index = any_bits(rng, dtype, CELLS), mixed_traffic(rng)
    streams = [Records(index, any_bits(rng, dtype, len(index) * width), update) for width in (1, 3)]
    expected = start.copy()
    for records in streams:
        UFUNCS[update].at(expected, *records.scalars())
    assert_replay_gives(expected, start, *streams)


@pytest.mark.parametrize("update", ["min", "max"])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("special", [False, True])
def test_float_extremes_ignore_nan_and_order_zeros(dtype, update, special):
    rng = np.random.default_rng(2)
    index = mixed_traffic(rng)
    choices = np.array([0.0, -0.0, np.nan, -np.nan] * 5 + [np.inf, -np.inf], dtype)
    start, values = (
        rng.choice(choices, count) if special else any_bits(rng, dtype, count)
        for count in (CELLS, len(index))
    )
    expected = start.copy()
    choose = min if update == "min" else max
    for cell, value in zip(index, values, strict=True):
        if numbers := [x for x in (expected[cell], value) if x == x]:
            expected[cell] = choose(numbers, key=lambda x: (x, not np.signbit(x)))
    assert_replay_gives(expected, start, Records(index, values, update))


@pytest.mark.parametrize("threads", THREAD_COUNTS)
def test_different_updates_and_aliased_views_share_a_step(threads):
    rng = np.random.default_rng(3)
    cells = page_aligned(np.zeros(3000, np.int32))
    index = rng.integers(1000, size=20000) * 3
    values = rng.integers(1000, size=len(index), dtype=np.int32)
    expected = cells.copy()
    np.add.at(expected, index, 2 * values)
    np.maximum.at(expected, index + 1, values)
    np.add.at(expected.view(np.float32), index + 2, values.astype(np.float32))
    with using_threads(threads):
        launcher(
            (cells, Records(index, values)),
            (cells.view(np.uint32), Records(index, values.view(np.uint32))),
            (cells[1:], Records(index, values, "max")),
            (cells.view(np.float32)[2:], Records(index, values.astype(np.float32))),
            pauses=True,
        )()
    np.testing.assert_array_equal(cells, expected)


@pytest.mark.parametrize(
    ("form", "reason"),
    [
        (("f32", "f32", "add", 0), "width"),
        (("f64", "f32", "add", 1), "cell's type"),
        (("f32", "f64", "min", 1), "cell's type"),
        (("i32", "i64", "add", 1), "cell's type"),
        (("f32", "f32", "xor", 1), "integer cell"),
    ],
)
def test_a_meaningless_sink_is_refused(form, reason):
    with pytest.raises(ValueError, match=reason):
        _native.Sink(*form)
