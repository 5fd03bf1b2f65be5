"""Derivatives in the tails, at ties and at singular points."""

import math

import mpmath as mp
import numpy as np
import pytest

import treadle as wp
from support.builtin_cases import FLOATS, Case, fixed, mat, quat, scalar, vec
from support.builtin_derivatives import Batch, at
from support.oracle import settings

X, INF = scalar(), math.inf


@wp.func
def raised(x, y):
    return x**y


def slopes(folder, dtype, calls):
    """For `(builtin, *columns)`, the derivative by each column, on which both modes agree."""
    cases = [(Case(builtin, None, *[X] * len(columns)), *columns) for builtin, *columns in calls]
    batch = at(folder, dtype, cases)
    ones = [np.ones_like(batch.point[0])] * len(calls)
    gradients = batch.mapping.vjp()(*batch.point, *ones)
    for position in range(max(map(len, calls)) - 1):
        chosen = [k == position for _, *columns in calls for k in range(len(columns))]
        seeds = [np.full_like(x, on) for x, on in zip(batch.point, chosen, strict=True)]
        tangents = batch.mapping.jvp()(*batch.point, *seeds)
        for k in np.flatnonzero(chosen):
            index = batch.input_cases[k]
            rtol = 4 * np.finfo(seeds[0].dtype).eps
            name = calls[index][0].__name__
            np.testing.assert_allclose(tangents[index], gradients[k], rtol, err_msg=name)
    return gradients


def erf_slope(x):
    return 2 / mp.sqrt(mp.pi) * mp.exp(-x * x)


@pytest.mark.parametrize("dtype", FLOATS)
def test_slopes_keep_their_digits_in_the_tails(dtype, tmp_path):
    limits = np.finfo(wp.dtype_to_numpy(dtype))
    eps, tiny, huge = float(limits.eps), float(limits.tiny), float(limits.max)
    far = -math.log(tiny)
    tail = math.floor(math.sqrt(far))
    table = [
        (wp.tanh, lambda x: mp.sech(x) ** 2, [0, far / 4, -far / 2, huge]),
        (wp.sinh, mp.cosh, [0, tiny, far, -far]),
        (wp.cosh, mp.sinh, [0, tiny, far, -far]),
        (wp.sin, mp.cos, [0, math.pi / 2, 1e4, huge]),
        (wp.cos, lambda x: -mp.sin(x), [0, tiny, math.pi, huge]),
        (wp.tan, lambda x: mp.sec(x) ** 2, [0, 1.5, -1.5, 1e4]),
        (wp.asin, lambda x: 1 / mp.sqrt(1 - x * x), [0, 1 - eps, eps - 1, 1 - eps**0.5]),
        (wp.acos, lambda x: -1 / mp.sqrt(1 - x * x), [0, 1 - eps, eps - 1, 1 - eps**0.5]),
        (wp.atan, lambda x: 1 / (1 + x * x), [0, tiny**-0.5, huge, -INF]),
        (wp.log, lambda x: 1 / x, [1, tiny, huge, INF]),
        (wp.log2, lambda x: 1 / x / mp.ln2, [1, tiny, huge, INF]),
        (wp.log10, lambda x: 1 / x / mp.ln10, [1, tiny, huge, INF]),
        (wp.log1p, lambda x: 1 / (1 + x), [0, eps - 1, huge, INF]),
        (wp.expm1, mp.exp, [0, tiny, 1 - far, far]),
        (wp.asinh, lambda x: 1 / mp.sqrt(x * x + 1), [0, tiny, -huge, INF]),
        (wp.acosh, lambda x: 1 / mp.sqrt(x * x - 1), [1 + eps, 1 + eps**0.5, huge, INF]),
        (wp.atanh, lambda x: 1 / (1 - x * x), [0, 1 - eps, eps - 1, 1 - eps**0.5]),
        (wp.lgamma, mp.digamma, [tiny, -tiny, eps - 1, huge]),
        (wp.cbrt, lambda x: 1 / (3 * mp.cbrt(x * x)), [-8, tiny, -huge, INF]),
        (wp.erf, erf_slope, [0, tail, -tail, INF]),
        (wp.erfc, lambda x: -erf_slope(x), [0, tail, -tail, INF]),
    ]
    found = slopes(tmp_path, dtype, [(builtin, points) for builtin, _, points in table])
    for (builtin, slope, points), got in zip(table, found, strict=True):
        with mp.workprec(200):
            expected = [float(slope(mp.mpf(float(x)))) for x in np.array(points, limits.dtype)]
        np.testing.assert_allclose(got, expected, 8 * eps, 4 * eps * tiny, err_msg=builtin.__name__)


@pytest.mark.parametrize("dtype", FLOATS)
def test_atan2_has_slopes_at_any_magnitude_and_none_at_the_origin(dtype, tmp_path):
    limits = np.finfo(wp.dtype_to_numpy(dtype))
    sizes = 2.0 ** np.arange(limits.minexp, limits.maxexp - 5)
    y, x = np.r_[3 * sizes, 0, 0, 1, INF], np.r_[-4 * sizes, 0, -0.0, INF, INF]
    found = slopes(tmp_path, dtype, [(wp.atan2, y, x)])
    for got, numerator in zip(found, (-4, -3), strict=True):
        expected = np.r_[numerator / 25 / sizes, 0, 0, 0, 0]
        np.testing.assert_allclose(got, expected, 4 * limits.eps, limits.smallest_subnormal)


@pytest.mark.parametrize("power", [wp.pow, raised])
def test_powers_have_slopes_at_zero_at_whole_exponents_and_for_negative_bases(power, tmp_path):
    log3 = math.log(3)
    x, y, by_x, by_y = np.transpose(
        [
            (3, 2, 6, 9 * log3),
            (3, 1, 1, 3 * log3),
            (3, 0, 0, log3),
            (0, 0, 0, 0),
            (0, 1, 1, 0),
            (0, 1.5, 0, 0),
            (0, 2, 0, 0),
            (-2, 2, -4, 0),
            (-2, 3, 12, 0),
            (-2, -1, -0.25, 0),
            (1e-30, 2, 2e-30, 0),
            (INF, -1, 0, 0),
        ]
    )
    np.testing.assert_allclose(slopes(tmp_path, wp.float32, [(power, x, y)]), [by_x, by_y], 1e-6)


def test_powers_have_second_derivatives_at_whole_exponents(tmp_path):
    x, y = np.array([(3, 0), (3, 1), (3, 2), (0, 2), (0, 3)], float).T
    gradient = at(tmp_path, wp.float64, [(Case(raised, None, X, X), x, y)]).mapping.vjp()
    twice, mixed = gradient.jvp()(x, y, 1, 1, 0, 0)
    np.testing.assert_array_equal(twice, [0, 0, 2, 2, 0])
    expected = [1 / 3, 1 + math.log(3), 3 + 6 * math.log(3), 0, 0]
    np.testing.assert_allclose(mixed, expected, 1e-14)
    np.testing.assert_allclose(gradient.jvp()(x, y, 1, 0, 1, 0)[0], expected, 1e-14)


def test_a_remainder_falls_by_the_whole_quotient_as_the_divisor_grows(tmp_path):
    # 1 / 0.1 rounds to 10, though 0.1 goes into 1 only 9 times.
    a, b = [7.5, -7.5, 7.5, 1, 1, 1], [3, 3, -3, 3, 0.1, INF]
    found = slopes(tmp_path, wp.float64, [(wp.mod, a, b)])
    np.testing.assert_array_equal(found, [[1] * 6, [-2, 2, 2, 0, -9, 0]])


def test_ties_and_clamped_arguments(tmp_path):
    table = [
        ((wp.max, [1, 1], [1, math.nan]), [[0.5, 1], [0.5, 0]]),
        ((wp.min, [1, math.nan], [1, 1]), [[0.5, 0], [0.5, 1]]),
        ((wp.abs, [0, -0.0]), [[1, 1]]),
        ((wp.clamp, [0, 1], [0, 0], [1, 1]), [[0.5, 0.5], [0.5, 0], [0, 0.5]]),
        ((wp.asin, [1, -2]), [[0, 0]]),
        ((wp.acos, [-1, 2]), [[0, 0]]),
        ((wp.frac, [2, -2.5]), [[1, 1]]),
        ((wp.round, [0.5, 0]), [[0, 0]]),
        ((wp.smoothstep, [0, 1], [1, 1], [1, 2]), [[0, 0]] * 3),
    ]
    found = slopes(tmp_path, wp.float32, [call for call, _ in table])
    np.testing.assert_array_equal(found, [row for _, rows in table for row in rows])


def test_derivatives_vanish_where_a_builtin_falls_back_on_a_constant(tmp_path):
    zero, rank_two = [[0, 0, 0]], [np.arange(9).reshape(3, 3)]
    calls = [
        (Case(wp.length, None, vec(3)), zero),
        (Case(wp.norm_l2, None, vec(3)), zero),
        (Case(wp.norm_huber, None, vec(3)), zero),
        (Case(wp.normalize, None, vec(3)), zero),
        (Case(wp.normalize, None, quat()), [[0, 0, 0, 0]]),
        (Case(wp.inverse, None, mat(3, 3)), rank_two),
    ]
    batch, rng = at(tmp_path, wp.float32, calls), np.random.default_rng(0)
    tangents = batch.mapping.jvp()(*batch.point, *batch.tangents(rng))
    gradients = batch.mapping.vjp()(*batch.point, *batch.cotangents(rng))
    assert not any(each.any() for each in (*tangents, *gradients))


@pytest.mark.parametrize("argument", [vec(4), quat()], ids=["vector", "quaternion"])
def test_float16_lengths_and_directions_hold_where_squares_do_not_fit(argument, tmp_path):
    sizes, unit, across = np.array([[2.0**-12], [2.0**12]]), [0.6, 0, 0, 0.8], [0, 1, 0, 0]
    a = sizes * [3, 0, 0, 4]
    calls = [(Case(builtin, None, argument), a) for builtin in (wp.length, wp.normalize)]
    mapping = at(tmp_path, wp.float16, calls).mapping
    found = [*mapping(a, a), *mapping.vjp()(a, a, 1, across)]
    expected = [5 * sizes[:, 0], [unit] * 2, [unit] * 2, across / (5 * sizes)]
    for got, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(got, wanted, 1e-3)


def test_derivatives_are_finite_at_degenerate_rotations_and_segments(tmp_path):
    half, origin, x, y = math.sqrt(0.5), [0, 0, 0], [1, 0, 0], [0, 1, 0]
    locked = [[0, half, 0, half], [0, 0, 0, 1]]
    calls = [
        (Case(wp.quat_to_euler, None, quat(), 0, 1, 2), locked),
        (Case(wp.quat_to_euler, None, quat(), 2, 0, 2), locked),
        (Case(wp.quat_to_rpy, None, quat()), locked),
        (Case(wp.quat_between_vectors, None, vec(3), vec(3)), [x, x], [x, [-1, 0, 0]]),
        (Case(wp.quat_twist, None, vec(3), quat()), [x, x], [[0, 1, 0, 0], [0, 0, 0, 1]]),
        (Case(wp.quat_twist_angle, None, vec(3), quat()), [x, x], [[0, 1, 0, 0], [0, 0, 0, 1]]),
        (Case(wp.transform_decompose, None, mat(4, 4)), [np.zeros((4, 4)), np.eye(4)]),
        (
            Case(wp.closest_point_edge_edge, None, *[vec(3)] * 4, 1e-6),
            *([origin, origin], [origin, x], [origin, y], [origin, [1, 1, 0]]),
        ),
    ]
    with settings(lanes=1):
        batch, rng = at(tmp_path, wp.float32, calls), np.random.default_rng(0)
        tangents = batch.mapping.jvp()(*batch.point, *batch.tangents(rng))
        gradients = batch.mapping.vjp()(*batch.point, *batch.cotangents(rng))
    assert all(np.isfinite(each).all() for each in (*tangents, *gradients))


def test_slerp_has_two_derivatives_as_its_rotations_become_equal(tmp_path):
    rng = np.random.default_rng(0)
    gaps = np.r_[0, 10.0 ** np.arange(-16, 0)][:, None]
    a = np.tile([0.5, -0.1, 0.5, 0.7], (len(gaps), 1))
    b, t = a + gaps * rng.normal(size=a.shape), np.full(len(gaps), 0.3)
    with settings(lanes=1):
        batch = at(tmp_path, wp.float64, [(Case(wp.quat_slerp, None, quat(), quat(), X), a, b, t)])
        direction, first = batch.tangents(rng), batch.mapping.jvp()
        behind, here, ahead = (
            batch.mapping(*[x + h * dx for x, dx in zip(batch.point, direction, strict=True)])[0]
            for h in (-1e-4, 0, 1e-4)
        )
        (once,) = first(*batch.point, *direction)
        (twice,) = first.jvp()(*batch.point, *direction, *direction, 0, 0, 0)
    np.testing.assert_allclose(once, (ahead - behind) / 2e-4, atol=1e-6)
    np.testing.assert_allclose(twice, (ahead - 2 * here + behind) / 1e-8, atol=1e-5)


@wp.func
def uniform(state: wp.uint32, low: float, high: float):
    return wp.randf(state, low, high)


def test_a_random_number_moves_with_its_bounds(tmp_path):
    case = Case(wp.randf, None, fixed(wp.uint32, None), X, X, call=uniform)
    bounds = [np.zeros(9, np.float32), np.ones(9, np.float32)]
    batch = Batch(tmp_path, [case], wp.float32, [[np.arange(9, dtype=np.uint32), *bounds]])
    (draws,) = batch.mapping(*bounds)
    np.testing.assert_array_equal(batch.mapping.vjp()(*bounds, 1), [1 - draws, draws])
