"""Sums and inner products."""

import math
from fractions import Fraction

import numpy as np
import pytest

import treadle as wp
from support.threads import using_threads
from treadle._algorithms.reductions import PIECE
from treadle.utils import array_inner, array_sum


def whole_numbers(seed, shape, dtype):
    numbers = np.random.default_rng(seed).integers(-9, 9, shape + dtype._shape_)
    return wp.array(numbers, dtype=dtype)


@pytest.mark.parametrize("threads", [1, 4])
def test_sums_are_rounded_once(threads):
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(3000, 20)) * 10.0 ** rng.integers(-12, 12, (3000, 20))
    values = wp.array(numbers, dtype=wp.float64)
    with using_threads(threads):
        assert array_sum(values) == math.fsum(numbers.ravel())
        assert array_sum(values, axis=0).numpy()[0].tolist() == list(map(math.fsum, numbers.T))
        assert array_sum(values, axis=1).numpy()[:, 0].tolist() == list(map(math.fsum, numbers))


def test_products_are_not_rounded_before_they_are_summed():
    a, b = np.random.default_rng(1).normal(size=(2, 300, 2))
    a[-1], b[-1] = -(a[:-1] * b[:-1]).sum(0), 1
    exact = (np.vectorize(Fraction)(a) * np.vectorize(Fraction)(b)).sum(0)
    a, b = wp.array(a, dtype=wp.float64), wp.array(b, dtype=wp.float64)
    assert array_inner(a, b) == float(exact.sum())
    assert array_inner(a, b, axis=0).numpy()[0].tolist() == list(map(float, exact))


def test_an_infinite_product_stays_infinite():
    assert array_inner(wp.array([np.inf, 1.0], dtype=float), wp.ones(2)) == np.inf


@pytest.mark.parametrize("dtype", [wp.float32, wp.vec3])
@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("count", [None, 0, 2])
def test_any_axis_of_a_view_can_be_reduced(dtype, axis, count):
    a = whole_numbers(0, (3, PIECE + 5, 8), dtype)[::-1, :, ::2]
    b = whole_numbers(1, (4, PIECE + 5, 3), dtype).transpose()
    kept = (slice(None),) * (axis % 3) + (slice(count),)
    sums = a.numpy()[kept].sum(axis % 3, keepdims=True)
    np.testing.assert_array_equal(array_sum(a, value_count=count, axis=axis).numpy(), sums)
    products = (a.numpy() * b.numpy()).reshape(*a.shape, -1).sum(-1)
    inner = array_inner(a, b, count=count, axis=axis)
    np.testing.assert_array_equal(inner.numpy(), products[kept].sum(axis, keepdims=True))


def test_a_count_takes_elements_in_row_major_order():
    values = wp.array([[1, 2, 4], [8, 16, 32]], dtype=float).transpose()
    assert array_sum(values, value_count=3) == 11
    assert array_inner(values, values, count=2) == 65


def test_results_are_numpy_values_unless_there_is_an_out():
    assert array_sum(wp.ones(4, dtype=wp.mat22)).tolist() == [[4, 4], [4, 4]]
    assert array_sum(wp.zeros(0)) == array_inner(wp.zeros(0), wp.zeros(0)) == 0
    values = wp.array([1, 2, 3], dtype=float)
    out = values[:1]
    assert array_sum(values, out) is out and values.numpy().tolist() == [6, 2, 3]


def test_bad_arguments_are_named():
    values = wp.zeros((2, 3))
    with pytest.raises(IndexError, match="`axis` is -3"):
        array_sum(values, axis=-3)
    with pytest.raises(RuntimeError, match="`value_count` must be from 0 to 2"):
        array_sum(values, value_count=3, axis=0)
    with pytest.raises(RuntimeError, match=r"`out` must have the shape \(2, 1\)"):
        array_sum(values, wp.zeros(2), axis=1)
    with pytest.raises(RuntimeError, match="`values` holds int32"):
        array_sum(wp.zeros(2, dtype=int))
    with pytest.raises(ValueError, match="one shape"):
        array_inner(values, values.transpose())
    with pytest.raises(RuntimeError, match="one dtype"):
        array_inner(values, wp.zeros((2, 3), dtype=wp.float64))
