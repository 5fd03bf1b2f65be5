"""What users build from a decomposition is smooth where its values are equal, or nearly so."""

import mpmath as mp
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import treadle as wp
from support.builtin_cases import Case, drawn, mat
from support.builtin_sweep import IS_FULL, Entry, exact, faults

LEFT, RIGHT = Rotation.random(2, random_state=0).as_matrix()
TURN = np.array([[0.6, -0.8], [0.8, 0.6]])
GAPS = (0, 1e-6, 1e-3)
VALUES = {
    2: [(2, 2 + gap) for gap in GAPS],
    3: [each for gap in GAPS for each in [(1, 1 + gap, 1 - gap), (2, 0.5, 0.5 + gap)]],
}


@wp.func
def svd(A):
    if wp.static(len(A) == 2):
        return wp.svd2(A)
    else:
        return wp.svd3(A)


@wp.func
def rebuilt(A):
    U, sigma, V = svd(A)
    return U * wp.diag(sigma) * wp.transpose(V)


@wp.func
def left_square(A):
    U, sigma, _ = svd(A)
    return U * wp.diag(wp.cw_mul(sigma, sigma)) * wp.transpose(U)


@wp.func
def nearest_rotation(A):
    U, _, V = svd(A)
    return U * wp.transpose(V)


@wp.func
def hencky_stress(A):
    U, sigma, V = svd(A)
    for k in range(len(sigma)):
        sigma[k] = wp.log(sigma[k]) / sigma[k]
    return U * wp.diag(sigma) * wp.transpose(V)


@wp.func
def energies(A):
    _, sigma, _ = svd(A)
    return wp.length_sq(sigma), wp.length_sq(sigma - type(sigma)(A.dtype(1.0)))


@wp.func
def matrix_exponential(A):
    Q, d = wp.eig3(A)
    return Q * wp.diag(type(d)(wp.exp(d[0]), wp.exp(d[1]), wp.exp(d[2]))) * wp.transpose(Q)


@wp.func
def symmetric_part(A):
    Q, d = wp.eig3(A)
    return Q * wp.diag(d) * wp.transpose(Q), d[0] + d[1] + d[2]


def exact_energies(A):
    sigma = exact.singular_values(A)
    return sigma @ sigma, (sigma - 1) @ (sigma - 1)


def entry(function, reference, size, symmetric=False, more=(), **options):
    left, right = (TURN, np.eye(2)) if size == 2 else (LEFT, LEFT.T if symmetric else RIGHT)
    values = [*VALUES[size], *more]
    points = [(A,) for each in values for A in (np.diag(each), left * each @ right)]
    argument = drawn(mat(size, size), lambda _: left * [2.0, 1.2, 0.7][:size] @ right)
    if options.get("scaled"):
        options["scaled_points"] = points[:1]
    case = Case(function, reference, argument)
    return Entry(f"{function.__name__}-{size}", case, points, **options)


ENTRIES = [
    *[
        each
        for size in (2, 3)
        for each in (
            entry(rebuilt, lambda A: A, size, more=[[0] * size, [1, 0, 0][:size]], scaled=(0,)),
            entry(left_square, lambda A: A @ A.T, size, more=[[1, 1, -1][-size:]]),
            entry(nearest_rotation, lambda A: exact.polar(A)[1], size, scaled=(0,)),
            entry(hencky_stress, lambda A: exact.of_singular(lambda x: mp.log(x) / x, A), size),
            entry(energies, exact_energies, size),
        )
    ],
    entry(matrix_exponential, lambda A: exact.of_symmetric(mp.exp, A), 3, True, [(0, 0, 0)]),
    entry(
        symmetric_part, lambda A: ((A + A.T) / 2, np.trace(A)), 3, True, [(0, 0, 0)], scaled=(0,)
    ),
]
# Where the values are split, a second derivative keeps a third of float64's digits.
TOLERANCES = {wp.float32: 1e-3, wp.float64: 1e-4}


@pytest.mark.parametrize("dtype", list(TOLERANCES)[: 1 + IS_FULL], ids=lambda dtype: dtype.__name__)
@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry.name)
def test_two_derivatives_are_right_at_repeated_values(entry, dtype, tmp_path):
    entry.ulps = TOLERANCES[dtype] / np.finfo(wp.dtype_to_numpy(dtype)).eps
    found = faults(entry, dtype, tmp_path)
    assert not found, "\n".join(found)
