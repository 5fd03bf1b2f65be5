import functools
import itertools

import jax
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import treadle as wp
from support.builtin_derivatives import Mapping
from support.oracle import run_all

FLOATS = [np.float16, np.float32, np.float64]
SIZES = {"svd2": 2, "svd3": 3, "qr3": 3, "eig3": 3}


def kinds(name, dtype):
    """The types of the factors, of which the first is also the matrix's."""
    size, scalar = SIZES[name], wp.dtype_from_numpy(np.dtype(dtype))
    matrix, vector = wp.types.matrix((size, size), scalar), wp.types.vector(size, scalar)
    return {"qr3": (matrix, matrix), "eig3": (matrix, vector)}.get(name, (matrix, vector, matrix))


def outputs(name, A):
    return [np.zeros((len(A), *kind._shape_), A.dtype) for kind in kinds(name, A.dtype)]


@functools.cache
def kernels(name, dtype):
    """One that returns the factors, and one that stores them."""
    decompose = getattr(wp, name)
    matrix, second, *third = kinds(name, dtype)
    Matrices, Seconds = wp.array[matrix], wp.array[second]

    if third:

        def returning(A: Matrices, U: Matrices, sigma: Seconds, V: Matrices):
            i = wp.tid()
            U[i], sigma[i], V[i] = decompose(A[i])

        def storing(A: Matrices, U: Matrices, sigma: Seconds, V: Matrices):
            i = wp.tid()
            left, values, right = matrix(), second(), matrix()
            decompose(A[i], left, values, right)
            U[i], sigma[i], V[i] = left, values, right

    else:

        def returning(A: Matrices, Q: Matrices, rest: Seconds):
            i = wp.tid()
            Q[i], rest[i] = decompose(A[i])

        def storing(A: Matrices, Q: Matrices, rest: Seconds):
            i = wp.tid()
            rotation, other = matrix(), second()
            decompose(A[i], rotation, other)
            Q[i], rest[i] = rotation, other

    return wp.kernel(returning), wp.kernel(storing)


def factors(name, A):
    results = outputs(name, A)
    wp.launch(kernels(name, A.dtype)[0], len(A), [A, *results])
    return [each.astype(np.float64) for each in results]


def tangents(name, A, dA):
    program = kernels(name, A.dtype)[0]._program()
    types = [parameter.type for parameter in program.parameters[1:]]
    return Mapping(program, [0], range(1, 1 + len(types)), types, {}, len(A)).jvp()(A, dA)


def awkward(name, dtype):
    """Matrices with ordinary, tiny, zero, close and equal values, in general and aligned bases."""
    rng, size, eps = np.random.default_rng(0), SIZES[name], float(np.finfo(dtype).eps)
    choices = [0, eps**2, eps, eps**0.5, 0.3, 1 - eps**0.5, 1 - 4 * eps, 1, -1]
    values = np.array(list(itertools.product(choices, repeat=size)) * 4)
    values = values[np.abs(values).max(axis=1) > 0.1]
    left, right = np.linalg.qr(rng.normal(size=(2, len(values), size, size)))[0]
    right = left if name == "eig3" else right
    A = np.concatenate(
        [
            left * values[:, None] @ right.mT,
            np.eye(size) * values[:, None],
            rng.normal(size=(2000, size, size)),
            rng.integers(-1, 2, (2000, size, size)),
            rng.normal(size=(2000, size, size)) * eps ** rng.random((2000, size, size)),
        ]
    )
    A = A + A.mT if name == "eig3" else A
    largest = np.abs(A).max(axis=(1, 2), keepdims=True)
    return A / np.where(largest > 0, largest, 1)


def assert_orthogonal(Q, tolerance, proper=True):
    assert np.abs(Q.mT @ Q - np.eye(Q.shape[-1])).max() <= tolerance
    assert not proper or (np.linalg.det(Q) > 0).all()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", SIZES)
def test_factors_are_accurate_at_any_scale(name, dtype):
    limits = np.finfo(dtype)
    tolerance = float(limits.eps) * (1.5 if dtype == np.float16 else 12)
    for scale in (1.0, 2.0 ** (limits.minexp + 1), 2.0 ** (limits.maxexp - 2)):
        given = (awkward(name, dtype) * scale).astype(dtype)
        Q, second, *rest = factors(name, given)
        A, second = given.astype(np.float64) / scale, second / scale
        assert_orthogonal(Q, tolerance, proper=name != "svd2")
        if name == "qr3":
            assert not np.tril(second, -1).any() and (second[:, [0, 1], [0, 1]] >= 0).all()
            product = Q @ second
        else:
            V = rest[0] if rest else Q
            assert_orthogonal(V, tolerance)
            product = Q * second[:, None] @ V.mT
        if rest:
            assert (np.diff(np.abs(second)) <= 0).all() and (second[:, :2] >= 0).all()
        errors = np.abs(product - A).max(axis=(1, 2))
        assert (errors <= tolerance * np.linalg.norm(A, 2, axis=(1, 2))).all()


@pytest.mark.parametrize("name", SIZES)
def test_output_arguments_get_the_same_factors_at_every_width(name):
    A = awkward(name, np.float32)[::700].astype(np.float32)
    stored = run_all(kernels(name, A.dtype)[1], len(A), A, *outputs(name, A))[1:]
    for got, expected in zip(stored, factors(name, A), strict=True):
        np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize("name", SIZES)
def test_a_sorted_diagonal_matrix_is_not_rotated(name):
    size = SIZES[name]
    A = np.array([np.diag(values[:size]) for values in ([3, 2, 1], [1, 1, 1], [0, 0, 0])], "f")
    Q, _, *rest = factors(name, A)
    assert all((each == np.eye(size)).all() for each in (Q, *rest))


@pytest.mark.parametrize("name", SIZES)
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_entry_shows_in_the_values(name, bad):
    size = SIZES[name]
    A = np.where(np.eye(size * size).reshape(-1, size, size), bad, np.eye(size)).astype("f")
    assert not np.isfinite(factors(name, A)[1]).reshape(len(A), -1).all(axis=1).any()


@pytest.mark.parametrize("name", SIZES)
def test_tangents_match_finite_differences(name):
    A, dA = np.random.default_rng(1).normal(size=(2, 200, SIZES[name], SIZES[name]))
    ahead, behind = factors(name, A + 1e-7 * dA), factors(name, A - 1e-7 * dA)
    for tangent, a, b in zip(tangents(name, A, dA), ahead, behind, strict=True):
        np.testing.assert_allclose(tangent, (a - b) / 2e-7, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("dtype", FLOATS[1:])
@pytest.mark.parametrize("name", SIZES)
def test_tangents_are_finite_and_linear_unless_the_factors_are_open(name, dtype):
    awkward_ones = np.concatenate([awkward(name, dtype), np.zeros((1, SIZES[name], SIZES[name]))])
    changes = np.random.default_rng(2).normal(size=awkward_ones.shape).astype(dtype)
    refused = []
    for A, dA in zip(awkward_ones.astype(dtype)[:, None], changes[:, None], strict=True):
        try:
            pairs = zip(tangents(name, A, dA), tangents(name, A, -2 * dA), strict=True)
        except ValueError as error:
            assert "the matrix leaves that open" in str(error)
            refused.append(A[0].astype(float))
            continue
        for once, twice in pairs:
            assert np.isfinite(once).all()
            np.testing.assert_allclose(twice, -2 * once, rtol=0, atol=np.finfo(dtype).tiny)
    assert 0 < len(refused) < len(awkward_ones)
    for A in refused:
        values = np.linalg.eigvalsh(A) if name == "eig3" else np.linalg.svd(A)[1]
        gaps = values[-1:] if name == "qr3" else np.abs(np.diff(values))
        assert gaps.min() <= 1e-4 * np.abs(values).max()


@pytest.mark.parametrize("name", SIZES)
@pytest.mark.parametrize("scale", [2.0**-128, 2.0**126])
def test_a_rotation_has_the_same_tangent_at_any_scale(name, scale):
    size = SIZES[name]
    A = np.diag([3.5, -2.5, 1.0])[None, :size, :size].astype("f")
    dA = (np.arange(9).reshape(1, 3, 3) / 8)[:, :size, :size].astype("f")
    expected = tangents(name, A, dA)[0]
    assert np.abs(expected).max() > 0.01
    np.testing.assert_allclose(tangents(name, A * scale, dA * scale)[0], expected, atol=1e-5)


@pytest.mark.parametrize("name", SIZES)
def test_a_subnormal_matrix_has_the_rotations_of_a_normal_one(name):
    size = SIZES[name]
    A = np.random.default_rng(4).integers(-9, 10, (200, size, size)).astype("f")
    A = A + A.mT + np.diag([60, 0, -120])[:size, :size].astype("f")
    np.testing.assert_allclose(factors(name, A * 2.0**-142)[0], factors(name, A)[0], atol=1e-5)


@pytest.mark.parametrize("dtype", FLOATS[1:])
@pytest.mark.parametrize("name", ["svd2", "svd3", "eig3"])
def test_a_diagonal_keeps_values_whose_ratio_is_out_of_range(name, dtype):
    top = 2.0 ** (np.finfo(dtype).maxexp * 17 // 32)
    values = np.array([1.1 * top, 1.3 / top, 1.7 * 1e6 / top][: SIZES[name]], dtype)
    orders = np.array(list(itertools.permutations(values)))
    found = factors(name, np.array([np.diag(each) for each in orders]))[1]
    np.testing.assert_array_equal(np.sort(found), np.sort(orders))


def test_singular_values_of_a_small_block_keep_their_digits():
    A = np.array([[[1e12, 0, 0], [0, 2, 1], [0, 1, 2]]], "f")
    np.testing.assert_allclose(factors("svd3", A)[1], [[1e12, 3, 1]], 1e-6)


@pytest.mark.parametrize("exponents", [(-100, 0, 20), (20, -100, 0), (120, 120, -120)])
def test_each_column_of_qr_may_have_a_scale_of_its_own(exponents):
    A, dA = np.random.default_rng(5).normal(size=(2, 50, 3, 3)).astype("f")
    A, scales = A + 5 * np.eye(3, dtype="f"), np.exp2(exponents, dtype="f")
    expected = [*factors("qr3", A), *tangents("qr3", A, dA)]
    found = [*factors("qr3", A * scales), *tangents("qr3", A * scales, dA * scales)]
    for got, wanted, scale in zip(found, expected, [1, scales] * 2, strict=True):
        np.testing.assert_allclose(got / scale, wanted, atol=1e-5)


def test_qr_takes_a_column_whose_length_is_out_of_range():
    A = np.array([[[1, 1, 3e38], [1, -0.2, 3e38], [1, -0.8, -2e38]]])
    Q, R = factors("qr3", A.astype("f"))
    np.testing.assert_allclose((Q @ R)[0, :, 2], A[0, :, 2], 1e-6)


def test_the_nearest_rotation_has_the_right_tangent_at_a_rotation():
    A = Rotation.random(200, random_state=3).as_matrix().astype(np.float32)
    dA = np.random.default_rng(3).normal(size=A.shape).astype(np.float32)

    @wp.kernel
    def nearest(matrices: wp.array[wp.mat33], out: wp.array[wp.mat33]):
        U, _, V = wp.svd3(matrices[wp.tid()])
        out[wp.tid()] = U * wp.transpose(V)

    _, (change,) = jax.jvp(wp.jax_kernel(nearest), [A], [dA])
    np.testing.assert_allclose(change, (dA - A @ dA.mT @ A) / 2, atol=1e-5)


def test_decompositions_work_from_python():
    U, sigma, V = wp.svd3(wp.mat33(0, 2, 0, 3, 0, 0, 0, 0, 1))
    assert sigma == wp.vec3(3, 2, -1) and type(U) is type(V) is wp.mat33
