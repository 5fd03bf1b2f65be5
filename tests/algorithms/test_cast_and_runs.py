"""Conversion between arrays, and run-length encoding."""

import itertools

import numpy as np
import pytest

import treadle as wp
from treadle.utils import array_cast, runlength_encode


def test_casts_mean_what_they_do_in_kernels():
    out = wp.zeros((2, 3), dtype=wp.int8)
    array_cast(wp.array([[-1.9, 1e9], [np.nan, 2.5]], dtype=float), out[:, :2])
    assert out.numpy().tolist() == [[-1, 127, 0], [0, 2, 0]]


def test_unlike_arrays_are_matched_scalar_by_scalar():
    out = wp.zeros(2, dtype=wp.vec2d)
    array_cast(wp.array([[1, 2, 3], [4, 5, 6]], dtype=wp.vec3), out, count=1)
    assert out.numpy().tolist() == [[1, 2], [3, 0]]


def test_casts_that_do_not_fit_are_refused():
    with pytest.raises(RuntimeError, match="room for 2 scalars, but there are 3"):
        array_cast(wp.zeros(3), wp.zeros(2, dtype=int))
    with pytest.raises(RuntimeError, match="one shape"):
        array_cast(wp.zeros((2, 3)), wp.zeros((3, 2), dtype=int))
    with pytest.raises(RuntimeError, match="`count` cannot select part"):
        array_cast(wp.zeros((2, 3)), wp.zeros((2, 3), dtype=int), count=2)


@pytest.mark.parametrize("count", [0, 1, 50, 200_000])
def test_runs_agree_with_groupby(count):
    numbers = np.random.default_rng(0).integers(3, size=count + 4)
    values, lengths = wp.array(numbers, dtype=int), wp.zeros(count, dtype=int)
    runs = runlength_encode(values, values, lengths, value_count=count)
    found = zip(values.numpy()[:runs].tolist(), lengths.numpy()[:runs].tolist(), strict=True)
    groups = itertools.groupby(numbers[:count].tolist())
    assert list(found) == [(value, len(list(run))) for value, run in groups]


def test_the_number_of_runs_can_stay_in_an_array():
    values, count = wp.array([7, 7, 2], dtype=int), wp.full(1, 9, dtype=int)
    assert runlength_encode(values, wp.empty_like(values), wp.empty_like(values), count) is count
    assert count.numpy().tolist() == [2]
    with pytest.raises(RuntimeError, match="`run_lengths` needs room for 3"):
        runlength_encode(values, wp.empty_like(values), count)
