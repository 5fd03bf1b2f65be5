"""Reference functions on `mpf` and arrays of it, each written from its definition."""

import itertools

import mpmath as mp
import numpy as np

IDENTITY = np.eye(3, dtype=int)


def norm(v):
    return mp.sqrt(np.sum(v * v))


def unit(v):
    return v / norm(v)


def sign(x):
    return np.where(np.less(x, 0), -1, 1)[()]


def trunc(x):
    return mp.floor(x) if x >= 0 else mp.ceil(x)


def skew(v):
    return np.array([[0, -v[2], v[1]], [v[2], 0, -v[0]], [-v[1], v[0], 0]])


def cross(a, b):
    return skew(a) @ b


def minor(A, i, j):
    return np.delete(np.delete(A, i, 0), j, 1)


def determinant(A):
    if len(A) == 1:
        return A[0, 0]
    return sum((-1) ** j * A[0, j] * determinant(minor(A, 0, j)) for j in range(len(A)))


def inverse(A):
    """By elimination, with pivots from anywhere in the column."""
    rows = np.hstack([A, np.eye(len(A), dtype=int)])
    for k in range(len(A)):
        pivot = k + np.argmax(abs(rows[k:, k]))
        rows[[k, pivot]] = rows[[pivot, k]]
        rows[k] = rows[k] / rows[k, k]
        for other in set(range(len(A))) - {k}:
            rows[other] = rows[other] - rows[k] * rows[other, k]
    return rows[:, len(A) :]


def product(a, b):
    return np.r_[b[:3] * a[3] + a[:3] * b[3] + cross(a[:3], b[:3]), [a[3] * b[3] - a[:3] @ b[:3]]]


def conjugate(q):
    return q * [-1, -1, -1, 1]


def rotation(q):
    """Off the unit sphere it has Warp's form, which decides the derivatives across the sphere."""
    v, w = q[:3], q[3]
    return IDENTITY * (2 * w * w - 1) + 2 * np.outer(v, v) + skew(v) * (2 * w)


def exponential(v):
    """The quaternion of a rotation vector."""
    return np.r_[v * (mp.sinc(norm(v) / 2) / 2), [mp.cos(norm(v) / 2)]]


def logarithm(q):
    """The rotation vector of a quaternion, the shorter way round."""
    q, size = q * sign(q[3]), norm(q[:3])
    return q[:3] * (2 * mp.atan2(size, q[3]) / size if size else 2 / q[3])


def slerp(a, b, t):
    return product(a, exponential(logarithm(product(conjugate(a), b)) * t))


def about(axis, angle):
    return np.r_[axis * mp.sin(angle / 2), [mp.cos(angle / 2)]]


def from_euler(angles, *axes):
    first, second, third = (about(IDENTITY[k], angles[k]) for k in axes)
    return product(product(third, second), first)


def to_euler(q, i, j, k):
    """From the entries of the matrix."""
    R, other = rotation(unit(q)), 3 - i - j
    parity, angles = 1 if j == (i + 1) % 3 else -1, [0, 0, 0]
    if i == k:
        angles[i] = mp.atan2(R[i, j], parity * R[i, other])
        angles[j], angles[other] = mp.acos(R[i, i]), mp.atan2(R[j, i], -parity * R[other, i])
    else:
        angles[i] = mp.atan2(parity * R[k, j], R[k, k])
        angles[j], angles[k] = mp.asin(-parity * R[k, i]), mp.atan2(parity * R[j, i], R[i, i])
    return np.array(angles)


def to_rpy(q):
    x, y, z, w = q
    if abs(rise := 2 * (w * y - z * x)) > 0.999:
        return to_euler(q, 0, 1, 2)
    roll = mp.atan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y))
    return np.array([roll, mp.asin(rise), mp.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))])


def from_matrix(M):
    """A row of four times `outer(q, q)`: that of `w` unless the trace is negative."""
    M = M[:3, :3]
    twist, trace = np.array([M[2, 1] - M[1, 2], M[0, 2] - M[2, 0], M[1, 0] - M[0, 1]]), np.trace(M)
    if trace >= 0:
        return unit(np.r_[twist, [1 + trace]])
    k = np.argmax(np.diag(M))
    return unit(np.r_[(M + M.T + IDENTITY * (1 - trace))[k], [twist[k]]])


def between(a, b):
    return unit(np.r_[cross(a, b), [norm(a) * norm(b) + a @ b]])


def twist_angle(axis, q):
    return 2 * mp.atan2(axis @ q[:3], q[3])


def composed(p, q, scale=1):
    return np.block([[rotation(q) * scale, p[:, None]], [np.array([[0, 0, 0, 1]])]])


def decomposed(M):
    scale = np.array([norm(column) for column in M[:3, :3].T])
    scale[0] *= sign(determinant(M[:3, :3]))
    return M[:3, 3], from_matrix(M[:3, :3] / scale), scale


def moved(t, point):
    return t[:3] + rotation(t[3:]) @ point


def twist(t, x):
    angular = rotation(t[3:]) @ x[:3]
    return np.r_[angular, rotation(t[3:]) @ x[3:] + cross(t[:3], angular)]


def motion_cross(a):
    return np.block([[skew(a[:3]), 0 * IDENTITY], [skew(a[3:]), skew(a[:3])]])


def nearest(p1, q1, p2, q2, *_):
    """The best of the stationary points on the square's face, edges and corners."""
    a, b, offset = q1 - p1, q2 - p2, p2 - p1
    places = [*itertools.product((0, 1), repeat=2)]
    places += [(s, (a * s - offset) @ b / (b @ b)) for s in (0, 1)]
    places += [((b * t + offset) @ a / (a @ a), t) for t in (0, 1)]
    places.append(inverse(np.array([[a @ a, -a @ b], [a @ b, -b @ b]])) @ [offset @ a, offset @ b])
    inside = [(s, t) for s, t in places if 0 <= s <= 1 and 0 <= t <= 1]
    return np.array(min([(s, t, norm(offset + b * t - a * s)) for s, t in inside], key=_last))


def _last(items):
    return items[-1]


def eigen(A):
    """The eigenvalues of the symmetric part, from the least up, and the vectors as columns."""
    values, vectors = mp.eigsy(mp.matrix(((A + A.T) / 2).tolist()))
    return np.array(values.tolist())[:, 0], np.array(vectors.tolist())


def of_symmetric(function, A):
    values, vectors = eigen(A)
    return vectors * [function(each) for each in values] @ vectors.T


def singular_values(A):
    """From the greatest down. Of three, the last has the sign of the determinant."""
    values = np.array([mp.sqrt(abs(each)) for each in eigen(A.T @ A)[0][::-1]])
    if len(A) == 3:
        values[2] = determinant(A) / (values[0] * values[1])
    return values


def of_singular(function, A):
    """`U f(sigma) V^T`, for a positive determinant."""
    return A @ of_symmetric(lambda x: function(mp.sqrt(x)) / mp.sqrt(x), A.T @ A)


def polar(A):
    """The singular values and `U V^T`, with the signs of `svd2` and `svd3`."""
    vectors, values = eigen(A.T @ A)[1][:, ::-1], singular_values(A)
    return values, A @ (vectors / values) @ vectors.T


def qr(A):
    first = unit(A[:, 0])
    second = unit(A[:, 1] - first * (first @ A[:, 1]))
    Q = np.array([first, second, cross(first, second)]).T
    return Q, Q.T @ A
