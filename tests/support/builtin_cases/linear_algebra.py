import numpy as np
from numpy.linalg import norm
from scipy import special

import treadle as wp
from support.builtin_cases import DTYPE, NUMBERS, Argument, Case, drawn, mat, scalar, vec

X, DELTA = scalar(), scalar(1.0, 3.0)
ANY_QUAT = Argument(wp.types.quaternion, vec(4).draw)


def regular(n):
    return drawn(mat(n, n), lambda rng: rng.uniform(-0.5, 0.5, (n, n)) + 2 * np.eye(n)[::-1])


def pseudo_huber(v, delta=1.0):
    return special.pseudo_huber(delta, norm(v)) / delta + delta


@wp.func
def vector_of(x, rest):
    return wp.vector(x, rest), wp.vector(x, length=2)


@wp.func
def matrix_of(a, b):
    return wp.matrix(a, b, b, b, a, a, shape=(2, 3))


CASES = [
    Case(wp.dot, np.dot, vec(5), vec(5), dtypes=NUMBERS),
    Case(wp.dot, np.dot, ANY_QUAT, ANY_QUAT),
    Case(wp.ddot, np.tensordot, mat(2, 3), mat(2, 3), dtypes=NUMBERS),
    Case(wp.cross, np.cross, vec(3), vec(3), dtypes=NUMBERS),
    Case(wp.outer, np.outer, vec(2), vec(3), dtypes=NUMBERS),
    Case(wp.skew, lambda v: np.cross(v, np.eye(3, dtype=int)).T, vec(3), dtypes=NUMBERS),
    Case(wp.argmin, np.argmin, vec(5), dtypes=NUMBERS),
    Case(wp.argmax, np.argmax, vec(5), dtypes=NUMBERS),
    Case(wp.length_sq, lambda a: a @ a, vec(3), dtypes=NUMBERS),
    *[Case(wp.length, norm, each) for each in (vec(3), ANY_QUAT)],
    *[Case(wp.normalize, lambda a: a / norm(a), each) for each in (vec(3), ANY_QUAT)],
    Case(wp.norm_l1, lambda v: norm(v, 1), vec(3)),
    Case(wp.norm_l2, norm, vec(3)),
    Case(wp.norm_huber, lambda v, delta: special.huber(delta, norm(v)), vec(3), DELTA),
    Case(wp.norm_huber, lambda v: special.huber(1.0, norm(v)), vec(2)),
    Case(wp.norm_pseudo_huber, pseudo_huber, vec(3), DELTA),
    Case(wp.smooth_normalize, lambda v: v / pseudo_huber(v), vec(3)),
    *[Case(wp.cw_mul, np.multiply, each, each, dtypes=NUMBERS) for each in (vec(3), mat(2, 3))],
    Case(wp.cw_div, np.divide, vec(3), vec(3, 0.5, 2)),
    Case(wp.cw_div, np.divide, mat(2, 3), mat(2, 3, 0.5, 2)),
    Case(wp.transpose, np.transpose, mat(2, 3), dtypes=NUMBERS),
    Case(wp.trace, np.trace, mat(3, 3), dtypes=NUMBERS),
    Case(wp.diag, np.diag, vec(3), dtypes=NUMBERS),
    Case(wp.get_diag, np.diag, mat(3, 3), dtypes=NUMBERS),
    *[Case(wp.determinant, np.linalg.det, regular(n)) for n in (2, 3, 4)],
    *[Case(wp.inverse, np.linalg.inv, regular(n)) for n in (2, 3, 4)],
    Case(wp.inverse_approx, np.linalg.inv, regular(2)),
    Case(wp.identity, lambda n, _: np.eye(n), 3, DTYPE, dtypes=NUMBERS),
    Case(wp.matrix_from_rows, lambda *rows: np.stack(rows), vec(3), vec(3), dtypes=NUMBERS),
    Case(wp.matrix_from_cols, lambda *columns: np.stack(columns, 1), vec(3), vec(3)),
    Case(wp.vector, lambda x, rest: (np.r_[x, rest], np.full(2, x)), X, vec(2), call=vector_of),
    Case(wp.matrix, lambda a, b: np.array([[a, b, b], [b, a, a]]), X, X, call=matrix_of),
    Case(wp.len, len, mat(2, 3)),
]
