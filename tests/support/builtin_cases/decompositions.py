"""Decompositions, through the quantities that the matrix determines uniquely."""

import numpy as np
from scipy.linalg import polar

import treadle as wp
from support.builtin_cases import Case, drawn, mat


def separated(size):
    """Matrices with values that are well apart, as are the eigenvalues of `A * transpose(A)`."""

    def draw(rng):
        left, right = np.linalg.qr(rng.normal(size=(2, size, size)))[0]
        return left * (np.array([2.0, 1.2, 0.5][:size]) + rng.uniform(-0.1, 0.1, size)) @ right

    return drawn(mat(size, size), draw)


def symmetric(rng):
    basis = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    return basis * (np.array([2.0, 0.5, -1.0]) + rng.uniform(-0.2, 0.2, 3)) @ basis.T


@wp.func
def polar2(A):
    U, sigma, V = wp.svd2(A)
    return sigma, U * wp.transpose(V)


@wp.func
def polar3(A):
    U, sigma, V = wp.svd3(A)
    return sigma, U * wp.transpose(V)


@wp.func
def extremes_and_square(A):
    Q, d = wp.eig3(A)
    return wp.min(d), wp.max(d), Q * wp.diag(wp.cw_mul(d, d)) * wp.transpose(Q)


def signed_polar(A):
    U, sigma, Vt = np.linalg.svd(A)
    signs = np.array([1, 1, np.sign(np.linalg.det(A))])
    return sigma * signs, U * signs @ Vt


def proper_qr(A):
    Q, R = np.linalg.qr(A)
    signs = np.sign(np.diag(R)) * [1, 1, np.sign(np.linalg.det(A))]
    return Q * signs, R * signs[:, None]


def of_symmetric_part(A):
    A = (A + A.T) / 2
    return *np.linalg.eigvalsh(A)[[0, -1]], A @ A


CASES = [
    Case(wp.svd2, lambda A: (np.linalg.svd(A)[1], polar(A)[0]), separated(2), call=polar2),
    Case(wp.svd3, signed_polar, separated(3), call=polar3),
    Case(wp.qr3, proper_qr, separated(3)),
    Case(wp.eig3, of_symmetric_part, drawn(mat(3, 3), symmetric), call=extremes_and_square),
]
