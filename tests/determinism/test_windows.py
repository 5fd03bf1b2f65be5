"""Sums that are long and dense enough for the runtime to open a window on their cells."""

import math

import numpy as np
import pytest
from determinism.reference import scattered, spread
from determinism.schedules import check

import treadle as wp

COUNT = 30_000
WIDTHS = ((None, None), (None, 4))


@wp.kernel
def scalars(cells: wp.array[int], x: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    if cells[i] != -7:
        out[cells[i]] += x[i]


@wp.kernel
def pairs(cells: wp.array[int], x: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    out[cells[i]] += x[i]
    out[cells[i] + 1] -= 0.5 * x[i]


def wide_values(rng, *shape):
    """Most additions of these round, even in a double."""
    return spread(rng, np.float32, (COUNT, *shape), octaves=40)


PATTERNS = {
    "few cells": lambda rng: rng.integers(-50, 50, COUNT),
    "several pages": lambda rng: rng.integers(0, 20_000, COUNT),
    "moving on": lambda rng: np.arange(COUNT) * 5 + rng.integers(0, 99, COUNT),
    "moving back": lambda rng: (COUNT - np.arange(COUNT)) * 5 + rng.integers(0, 99, COUNT),
    "strays": lambda rng: rng.integers(0, np.where(rng.random(COUNT) < 3e-4, 300_000, 99)),
}


@pytest.mark.parametrize("pattern", PATTERNS.values(), ids=PATTERNS)
def test_float_sums_are_exact(pattern):
    rng = np.random.default_rng(0)
    cells, x = pattern(rng).astype(np.int32), wide_values(rng)
    start = rng.random(max(cells.max() + 2, 50), np.float32)
    wanted = scattered(start, np.concatenate([cells, cells + 1]), np.concatenate([x, -0.5 * x]))
    check(pairs, COUNT, [cells, x, start], wanted, ways=WIDTHS)
    cells[rng.random(COUNT) < 0.3] = -7
    wanted = scattered(start, cells[cells != -7], x[cells != -7])
    check(scalars, COUNT, [cells, x, start], wanted, ways=WIDTHS)


@pytest.mark.parametrize("length", [3, 4, 5, 6, 7, 9, 14, 16])
def test_vectors_leave_their_neighbours_alone(length):
    vector = wp.types.vector(length, float)

    @wp.kernel
    def vectors(cells: wp.array[int], x: wp.array[vector], out: wp.array[vector]):
        i = wp.tid()
        if cells[i] % 5 != 0:
            out[cells[i]] += x[i]

    rng = np.random.default_rng(length)
    cells = np.int32(np.arange(COUNT) // 10 + rng.integers(0, 99, COUNT))
    # The first half adds without rounding, which the runtime treats differently.
    x = np.where(np.arange(COUNT)[:, None] < COUNT // 2, np.float32(3), wide_values(rng, length))
    start, kept = np.full((cells.max() + 1, length), -0.0, np.float32), cells % 5 != 0
    check(vectors, COUNT, [cells, x, start], scattered(start, cells[kept], x[kept]), ways=WIDTHS)


def test_zeros_keep_their_signs_and_special_values_their_cells():
    cells = np.tile(np.int32([0, 1, 2, 3, 4, -7]), COUNT // 6)
    x = np.tile(np.float32([-0.0, -0.0, 1, 1, 1, math.nan]), COUNT // 6)
    x[-599], x[-598], x[-597], x[-591] = 0.0, math.inf, math.inf, -math.inf
    wanted = np.float32([-0.0, 0.0, math.inf, math.nan, COUNT // 6, *[-0.0] * 600])
    check(scalars, COUNT, [cells, x, np.full(605, -0.0, np.float32)], wanted)


def test_windows_on_overlapping_views_meet_in_one_sum():
    @wp.kernel
    def twice(cells: wp.array[int], x: wp.array[float], a: wp.array[float], b: wp.array[float]):
        i = wp.tid()
        a[cells[i]] += x[i]
        b[cells[i]] -= x[i]

    rng = np.random.default_rng(1)
    cells, x, start = (
        rng.integers(0, 5000, COUNT, np.int32),
        wide_values(rng),
        np.zeros(10_000, "f4"),
    )
    wanted = scattered(start, np.concatenate([cells, 9999 - 2 * cells]), np.concatenate([x, -x]))
    views = lambda cells, x, out: (cells, x, out, out[::-2])  # noqa: E731
    check(twice, COUNT, [cells, x, start], wanted, views=views)


def test_integer_sums_wrap():
    @wp.kernel
    def count(cells: wp.array[int], x: wp.array[int], out: wp.array2d[int]):
        i = wp.tid()
        if x[i] % 4 != 0:
            out[cells[i] % 90, cells[i] // 90] += x[i]

    rng = np.random.default_rng(2)
    cells, x = rng.integers(0, 9000, COUNT, np.int32), rng.integers(0, 2**31, COUNT, np.int32)
    wanted = np.ones((90, 100), np.int32)
    np.add.at(wanted, (cells % 90, cells // 90), x * (x % 4 != 0))
    check(count, COUNT, [cells, x, np.ones_like(wanted)], wanted, ways=WIDTHS)
