"""Quaternions, Euler angles, transforms and spatial vectors."""

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

import treadle as wp
from support.builtin_cases import DTYPE, Case, drawn, mat, quat, scalar, transform, unit, vec

ANGLE, AXIS = scalar(-3, 3), drawn(vec(3), lambda rng: unit(rng, 3))
rotation = Rotation.from_quat


def as_matrix(q):
    return rotation(q).as_matrix()


def homogeneous(t, scale=1.0):
    return np.block([[as_matrix(t[3:]) * scale, t[:3, None]], [np.zeros(3), 1.0]])


def skew(v):
    return np.cross(v, np.eye(3)).T


def blocks(r, s):
    return np.block([[r, np.zeros((3, 3))], [s, r]])


def adjoint(t):
    return blocks(as_matrix(t[3:]), skew(t[:3]) @ as_matrix(t[3:]))


def motion_cross(twist):
    return blocks(skew(twist[:3]), skew(twist[3:]))


def clear_of_ties(rng):
    """A rotation with a dominant positive component, so its matrix has one clear quaternion."""
    q = rng.uniform(-0.25, 0.25, 4)
    q[rng.integers(4)] = 1.0
    return q / np.linalg.norm(q)


def quat_of(matrix):
    q = Rotation.from_matrix(matrix[:3, :3]).as_quat()
    return q * np.sign(q[np.argmax(np.abs(q))])


def pose(rng):
    return np.r_[rng.uniform(-2, 2, 3), clear_of_ties(rng)]


def decomposed(m):
    scale = np.linalg.norm(m[:3, :3], axis=0)
    return m[:3, 3], quat_of(m[:3, :3] / scale), scale


def axis_and_angle(q):
    return rotation(q).as_rotvec() / rotation(q).magnitude(), rotation(q).magnitude()


def slerp(a, b, t):
    q = Slerp([0, 1], rotation([a, b]))(t).as_quat()
    return q * np.sign(q @ a)


def twist(axis, q):
    """What is left of `q` without the least rotation that takes `axis` where `q` does."""
    swing, _ = Rotation.align_vectors(rotation(q).apply(axis), axis)
    rest = (swing.inv() * rotation(q)).as_quat()
    return rest * np.sign(rest[3] * q[3])


def twist_angle(axis, q):
    return rotation(twist(axis, q)).as_rotvec() @ axis


def sequence(*axes):
    return "".join("xyz"[axis] for axis in axes)


def from_euler(e, *axes):
    return Rotation.from_euler(sequence(*axes), e[list(axes)]).as_quat()


def to_euler(q, i, j, k):
    angles = np.zeros(3)
    angles[[i, j, 3 - i - j]] = rotation(q).as_euler(sequence(i, j, k))
    return angles


def clear_of_gimbal_lock(*axes):
    def draw(rng):
        angles = rng.uniform(-1, 1, 3) + [0, 1.5 if axes[0] == axes[2] else 0, 0]
        return Rotation.from_euler(sequence(*axes), angles).as_quat()

    return drawn(quat(), draw)


@wp.func
def axis_and_angle_in_place(q):
    axis, angle = wp.vector(length=3, dtype=q.dtype), q.dtype(0)
    wp.quat_to_axis_angle(q, axis, angle)
    return axis, angle


@wp.func
def with_translation(t, p):
    wp.transform_set_translation(t, p)
    return t


@wp.func
def with_rotation(t, q):
    wp.transform_set_rotation(t, q)
    return t


def joined(*parts):
    return np.hstack(parts)


MILD = clear_of_gimbal_lock(0, 1, 2)
ROTATION = drawn(mat(3, 3), lambda rng: as_matrix(clear_of_ties(rng)))
RIGID = drawn(mat(4, 4), lambda rng: homogeneous(pose(rng)))
SCALED = drawn(mat(4, 4), lambda rng: homogeneous(pose(rng), rng.uniform(0.5, 2, 3)))
SEQUENCES = [(0, 1, 2), (2, 1, 0), (2, 0, 2), (1, 0, 1)]

CASES = [
    Case(wp.quaternion, joined, vec(3), scalar()),
    Case(wp.quat_identity, lambda _: Rotation.identity().as_quat(), DTYPE),
    Case(wp.mul, lambda a, b: (rotation(a) * rotation(b)).as_quat(), quat(), quat()),
    Case(wp.quat_inverse, lambda q: q * [-1, -1, -1, 1], quat()),
    Case(wp.quat_rotate, lambda q, v: as_matrix(q) @ v, quat(), vec(3)),
    Case(wp.quat_rotate_inv, lambda q, v: as_matrix(q).T @ v, quat(), vec(3)),
    Case(wp.quat_from_axis_angle, lambda a, x: Rotation.from_rotvec(a * x).as_quat(), AXIS, ANGLE),
    Case(wp.quat_to_axis_angle, axis_and_angle, quat()),
    Case(wp.quat_to_axis_angle, axis_and_angle, quat(), call=axis_and_angle_in_place),
    Case(wp.quat_to_matrix, as_matrix, quat()),
    Case(wp.quat_from_matrix, quat_of, ROTATION),
    Case(wp.quat_from_matrix, quat_of, RIGID),
    Case(wp.quat_slerp, slerp, quat(), quat(), scalar(0.05, 0.95)),
    Case(
        wp.quat_between_vectors,
        lambda a, b: Rotation.align_vectors(b, a)[0].as_quat(),
        vec(3, 0.5, 2),
        vec(3, -0.5, 2),
    ),
    Case(wp.quat_twist, twist, AXIS, MILD),
    Case(wp.quat_twist_angle_signed, twist_angle, AXIS, MILD),
    Case(wp.quat_twist_angle, lambda axis, q: abs(twist_angle(axis, q)), AXIS, MILD),
    Case(wp.quat_rpy, lambda *e: Rotation.from_euler("xyz", e).as_quat(), ANGLE, ANGLE, ANGLE),
    Case(wp.quat_to_rpy, lambda q: rotation(q).as_euler("xyz"), MILD),
    *[Case(wp.quat_from_euler, from_euler, vec(3), *axes) for axes in SEQUENCES[1:3]],
    *[Case(wp.quat_to_euler, to_euler, clear_of_gimbal_lock(*axes), *axes) for axes in SEQUENCES],
    Case(wp.transformation, joined, vec(3), quat()),
    Case(wp.transform_identity, lambda _: np.eye(7)[6], DTYPE),
    Case(wp.transform_get_translation, lambda t: t[:3], transform()),
    Case(wp.transform_get_rotation, lambda t: t[3:], transform()),
    Case(
        wp.transform_set_translation,
        lambda t, p: joined(p, t[3:]),
        transform(),
        vec(3),
        call=with_translation,
    ),
    Case(
        wp.transform_set_rotation,
        lambda t, q: joined(t[:3], q),
        transform(),
        quat(),
        call=with_rotation,
    ),
    Case(
        wp.transform_multiply,
        lambda a, b: joined(
            (homogeneous(a) @ homogeneous(b))[:3, 3], (rotation(a[3:]) * rotation(b[3:])).as_quat()
        ),
        transform(),
        transform(),
    ),
    Case(
        wp.transform_inverse,
        lambda t: joined(np.linalg.inv(homogeneous(t))[:3, 3], t[3:] * [-1, -1, -1, 1]),
        transform(),
    ),
    Case(wp.transform_point, lambda t, x: homogeneous(t)[:3] @ [*x, 1], transform(), vec(3)),
    Case(wp.transform_point, lambda m, x: m[:3] @ [*x, 1], mat(4, 4), vec(3)),
    Case(wp.transform_vector, lambda t, x: homogeneous(t)[:3] @ [*x, 0], transform(), vec(3)),
    Case(wp.transform_vector, lambda m, x: m[:3] @ [*x, 0], mat(4, 4), vec(3)),
    Case(wp.transform_to_matrix, homogeneous, transform()),
    Case(wp.transform_from_matrix, lambda m: joined(m[:3, 3], quat_of(m)), RIGID),
    Case(
        wp.transform_compose, lambda p, q, s: homogeneous(joined(p, q), s), vec(3), quat(), vec(3)
    ),
    Case(wp.transform_decompose, decomposed, SCALED),
    Case(wp.spatial_top, lambda s: s[:3], vec(6)),
    Case(wp.spatial_bottom, lambda s: s[3:], vec(6)),
    Case(wp.spatial_dot, np.dot, vec(6), vec(6)),
    Case(wp.spatial_cross, lambda a, b: motion_cross(a) @ b, vec(6), vec(6)),
    Case(wp.spatial_cross_dual, lambda a, b: -motion_cross(a).T @ b, vec(6), vec(6)),
    Case(wp.spatial_adjoint, blocks, mat(3, 3), mat(3, 3)),
    Case(wp.transform_twist, lambda t, x: adjoint(t) @ x, transform(), vec(6)),
    Case(wp.transform_wrench, lambda t, x: np.linalg.solve(adjoint(t).T, x), transform(), vec(6)),
    Case(wp.velocity_at_point, lambda qd, r: qd[3:] + skew(qd[:3]) @ r, vec(6), vec(3)),
]

ELSEWHERE = {"transform_expand": "library/test_rotations.py::test_seven_numbers_make_a_transform"}
