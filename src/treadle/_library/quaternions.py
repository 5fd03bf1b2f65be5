"""Builtins on quaternions, whose components are x, y, z and then w."""

from typing import Any

from treadle._frontend import InOut, builtin
from treadle._library.elementary import atan2, cos, sin
from treadle._library.factories import matrix, quaternion, vector
from treadle._library.polar import polar_axis
from treadle._library.primitives import abs, max, sqrt, where
from treadle._library.ranges import widened
from treadle._library.scalars import epsilon, sign
from treadle._library.signatures import Mat33, Mat44, Quat, Vec3, overload
from treadle._library.vectors import cross, dot, length, length_sq, normalize
from treadle._types import Float, float32

__all__ = [
    "quat_between_vectors",
    "quat_from_axis_angle",
    "quat_from_matrix",
    "quat_identity",
    "quat_inverse",
    "quat_rotate",
    "quat_rotate_inv",
    "quat_slerp",
    "quat_to_axis_angle",
    "quat_to_matrix",
    "quat_twist",
    "quat_twist_angle",
    "quat_twist_angle_signed",
]


@builtin
def quaternion_product(a: Quat, b: Quat) -> Quat:
    """The operator `*`."""
    return type(a)(
        a.w * b.x + b.w * a.x + a.y * b.z - b.y * a.z,
        a.w * b.y + b.w * a.y + a.z * b.x - b.z * a.x,
        a.w * b.z + b.w * a.z + a.x * b.y - b.x * a.y,
        a.w * b.w - a.x * b.x - a.y * b.y - a.z * b.z,
    )


@builtin
def _imaginary(q: Quat) -> Any:
    return vector(q.x, q.y, q.z)


@builtin
def quat_identity(dtype: Any = float32) -> Any:
    """The quaternion that does not rotate."""
    return quaternion(0.0, 0.0, 0.0, 1.0, dtype=dtype)


@builtin
def quat_inverse(quat: Quat) -> Quat:
    """The conjugate, which is the inverse of a unit quaternion."""
    return type(quat)(-quat.x, -quat.y, -quat.z, quat.w)


@builtin
def quat_rotate(quat: Quat, vec: Vec3) -> Vec3:
    """A vector rotated by a unit quaternion."""
    axis, twice_w = _imaginary(quat), 2.0 * quat.w
    along = axis * (2.0 * dot(axis, vec))
    return vec * (twice_w * quat.w - 1.0) + along + cross(axis, vec) * twice_w


@builtin
def quat_rotate_inv(quat: Quat, vec: Vec3) -> Vec3:
    """A vector rotated by the inverse of a unit quaternion."""
    return quat_rotate(quat_inverse(quat), vec)


@builtin
def quat_from_axis_angle(axis: Vec3, angle: Float) -> Any:
    """The rotation by `angle` radians about `axis`, which must have length 1."""
    half = angle * 0.5
    return quaternion(axis * sin(half), cos(half))


@overload
@builtin
def quat_to_axis_angle(quat: Quat) -> tuple[Any, Any]:
    """The axis of a rotation, and its angle from 0 to pi: returned, or put in two variables.

    The axis is zero if the angle is. To be differentiated there, they must not be stored apart.
    """
    imaginary = _imaginary(quat)
    axis = type(imaginary)(polar_axis(widened(imaginary)))
    return axis * sign(quat.w), 2.0 * atan2(length(imaginary), abs(quat.w))


@overload
@builtin
def quat_to_axis_angle(quat: Quat, axis: InOut[Vec3], angle: InOut[Float]) -> None:
    axis, angle = quat_to_axis_angle(quat)


@builtin
def quat_to_matrix(quat: Quat) -> Any:
    """The 3x3 matrix that rotates column vectors as a unit quaternion does."""
    x, y, z, w = quat
    x2, y2, z2, common = 2.0 * x, 2.0 * y, 2.0 * z, 2.0 * w * w - 1.0
    return matrix(
        (x2 * x + common, x2 * y - z2 * w, x2 * z + y2 * w),
        (x2 * y + z2 * w, y2 * y + common, y2 * z - x2 * w),
        (x2 * z - y2 * w, y2 * z + x2 * w, z2 * z + common),
        shape=(3, 3),
        dtype=quat.dtype,
    )


@overload
@builtin
def quat_from_matrix(mat: Mat33) -> Any:
    """The unit quaternion for a 3x3 rotation matrix, or for the top left of a 4x4 one."""
    xx, yy, zz = mat[0, 0], mat[1, 1], mat[2, 2]
    xy, yz, zx = mat[0, 1] + mat[1, 0], mat[1, 2] + mat[2, 1], mat[2, 0] + mat[0, 2]
    wx, wy, wz = mat[2, 1] - mat[1, 2], mat[0, 2] - mat[2, 0], mat[1, 0] - mat[0, 1]
    # Each of these is the answer times one of its own components. The chosen one is far from zero.
    by_x = quaternion(1.0 + xx - yy - zz, xy, zx, wx)
    by_y = quaternion(xy, 1.0 + yy - zz - xx, yz, wy)
    by_z = quaternion(zx, yz, 1.0 + zz - xx - yy, wz)
    by_w = quaternion(wx, wy, wz, 1.0 + xx + yy + zz)
    by_axis = where(zz > max(xx, yy), by_z, where(yy > xx, by_y, by_x))
    return normalize(where(xx + yy + zz >= 0.0, by_w, by_axis))


@overload
@builtin
def quat_from_matrix(mat: Mat44) -> Any:
    return quat_from_matrix(mat[:3, :3])


@builtin
def quat_slerp(a: Quat, b: Quat, t: Float) -> Quat:
    """The rotation a fraction `t` of the shorter way from `a` to `b`, at a steady rate."""
    between = quat_inverse(a) * b
    imaginary, real = _imaginary(between) * sign(between.w), abs(between.w)
    square = length_sq(imaginary)
    if square + length_sq(imaginary * t) <= sqrt(epsilon(t)) * (real * real):
        # The series of what follows, whose derivatives cancel as the rotations become equal.
        tangent = imaginary / where(real == 0.0, 1.0, real)
        turn = tangent * (t * (1.0 - length_sq(tangent) / 3.0))
        turn_sq = length_sq(turn)
        return a * quaternion(turn * (1.0 - turn_sq / 6.0), 1.0 - turn_sq * (0.5 - turn_sq / 24.0))
    size = sqrt(square)
    half = t * atan2(size, real)
    return a * quaternion(imaginary * (sin(half) / size), cos(half))


@builtin
def quat_between_vectors(a: Vec3, b: Vec3) -> Any:
    """The least rotation from the direction of `a` to that of `b`.

    For opposite directions it is a half turn about some perpendicular axis.
    """
    start, end = normalize(a), normalize(b)
    # Through the sum, since 1 + dot(start, end) cancels as the two become opposite.
    middle = start + end
    axis, real = cross(start, middle), 0.5 * length_sq(middle)
    if max(abs(axis)) <= 4.0 * epsilon(real) and dot(start, end) < 0.0:
        x, y, z = start
        axis = where(abs(x) > abs(z), vector(-y, x, 0.0), vector(0.0, -z, y))
    return normalize(quaternion(axis, real))


@builtin
def quat_twist(axis: Vec3, q: Quat) -> Quat:
    """The part of a rotation that turns about `axis`, which must have length 1."""
    return normalize(quaternion(axis * dot(axis, _imaginary(q)), q.w))


@builtin
def quat_twist_angle_signed(axis: Vec3, q: Quat) -> Any:
    """The angle of `quat_twist`, by the right-hand rule. It exceeds pi in size if `q.w < 0`."""
    return 2.0 * atan2(dot(axis, _imaginary(q)), q.w)


@builtin
def quat_twist_angle(axis: Vec3, q: Quat) -> Any:
    """The magnitude of `quat_twist_angle_signed`."""
    return abs(quat_twist_angle_signed(axis, q))
