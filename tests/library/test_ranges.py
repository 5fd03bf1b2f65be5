"""A result that fits its type is right, though squares or cofactors on the way to it do not fit."""

import itertools

import mpmath as mp
import numpy as np
import pytest

import treadle as wp
from support.builtin_cases import FLOATS, Case, mat, vec
from support.builtin_derivatives import at
from support.builtin_sweep import exact
from support.oracle import run_all, settings


def limits_of(dtype):
    return np.finfo(wp.dtype_to_numpy(dtype))


def precisely(function, arrays):
    with mp.workprec(6000):
        return [np.array(function(np.vectorize(mp.mpf)(x.astype(float))), float) for x in arrays]


def assert_right_where_it_fits(found, expected, limits):
    expected = np.array(expected)
    fits = (limits.tiny < abs(expected)) & (abs(expected) < limits.max)
    assert fits.mean() > 0.2
    np.testing.assert_allclose(found[fits], expected[fits], 64 * limits.eps)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("size", [2, 3, 4])
def test_rows_and_columns_may_each_have_their_own_scale(size, dtype, tmp_path):
    rng, limits = np.random.default_rng(size), limits_of(dtype)
    scales = np.exp2(rng.integers(-45, 46, (2, 60, size)) * limits.maxexp // 110)
    # No entry of this one's inverse is small through cancellation.
    A = (np.eye(size) * 9 - 1) / 3 * scales[0, :, None] * scales[1, :, :, None]
    A = A.astype(limits.dtype)
    calls = [(Case(each, None, mat(size, size)), A) for each in (wp.inverse, wp.determinant)]
    with settings(lanes=1):
        found = at(tmp_path, dtype, calls).mapping(A, A)
    for got, reference in zip(found, (exact.inverse, exact.determinant), strict=True):
        assert_right_where_it_fits(got, precisely(reference, A), limits)


@wp.kernel
def measure(
    A: wp.array[wp.mat33],
    inverses: wp.array[wp.mat33],
    directions: wp.array[wp.vec3],
    sizes: wp.array[wp.vec2],
):
    i = wp.tid()
    inverses[i], directions[i] = wp.inverse(A[i]), wp.normalize(A[i][0])
    sizes[i] = wp.vec2(wp.length(A[i][0]), wp.determinant(A[i]))


def test_usual_and_unusual_threads_share_a_group():
    diagonals = [[x] * 3 for x in (1e14, 3, 1e-16, 1e38, 1e-38, 0.5)]
    diagonals += [*itertools.permutations([1e-25, 1e-25, 1e30]), [1e-30, 1e25, 1e25]]
    d = np.array(diagonals, np.float32)
    A, wide = np.eye(3, dtype="f") * d[:, None], d.astype(float)
    blanks = [np.zeros((len(A), *shape), "f") for shape in ((3, 3), (3,), (2,))]
    _, inverses, directions, sizes = run_all(measure, len(A), A, *blanks)
    np.testing.assert_allclose(inverses, np.eye(3) / wide[:, None], 1e-6)
    np.testing.assert_array_equal(directions, [[1, 0, 0]] * len(A))
    np.testing.assert_array_equal(sizes[:, 0], d[:, 0])
    assert_right_where_it_fits(sizes[:, 1], wide.prod(axis=1), np.finfo("f"))


@pytest.mark.parametrize("scale", [2.0**-100, 1.0, 2.0**100])
def test_a_singular_matrix_is_singular_at_any_scale(scale):
    for A in (wp.mat22(1, 2, 3, 6) * scale, wp.mat33(*range(9)) * scale, wp.mat44(scale)):
        assert wp.determinant(A) == 0 and wp.inverse(A) == type(A)()


@pytest.mark.parametrize("dtype", FLOATS)
def test_lengths_and_directions_reach_both_ends_of_the_range(dtype, tmp_path):
    limits, unit = limits_of(dtype), [0.6, 0, -0.8]
    sizes = np.exp2(np.arange(limits.minexp - limits.nmant, limits.maxexp - 2))
    a = sizes[:, None] * [3, 0, -4]
    calls = [(Case(each, None, vec(3)), a) for each in (wp.length, wp.normalize)]
    mapping = at(tmp_path, dtype, calls).mapping
    lengths, directions = mapping(a, a)
    gradients, untouched = mapping.vjp()(a, a, 1, 0)
    np.testing.assert_array_equal(lengths, 5 * sizes)
    for got in (directions, gradients):
        np.testing.assert_allclose(got, [unit] * len(a), 4 * limits.eps)
    assert not untouched.any()


@pytest.mark.parametrize("scale", [1e-30, 1e-12, 1e12, 1e30])
def test_triangles_meet_or_miss_at_any_scale(scale):
    flat = np.array([[0, 0, 0], [2, 0, 0], [0, 2, 0]])
    for shift, meets in ((0.0, 1), (1.0, 0)):
        upright = np.array([[0.5, 0.5, -1], [0.5, 0.5, 1], [3, 3, 0]]) + [shift, shift, 0]
        assert wp.intersect_tri_tri(*[wp.vec3(x * scale) for x in (*flat, *upright)]) == meets
