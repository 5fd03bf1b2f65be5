"""Builtins on quaternions, whose components are x, y, z and then w."""

from typing import Any, TypeVar

from treadle._frontend import builtin
from treadle._library.elementary import cos, sin
from treadle._library.factories import quaternion, vector
from treadle._library.primitives import require
from treadle._library.vectors import cross, dot
from treadle._types import Float, Quaternion, Vector, float32

Q = TypeVar("Q", bound=Quaternion)


@builtin
def quaternion_product(a: Q, b: Q) -> Q:
    """The operator `*`."""
    return type(a)(
        a.w * b.x + b.w * a.x + a.y * b.z - b.y * a.z,
        a.w * b.y + b.w * a.y + a.z * b.x - b.z * a.x,
        a.w * b.z + b.w * a.z + a.x * b.y - b.x * a.y,
        a.w * b.w - a.x * b.x - a.y * b.y - a.z * b.z,
    )


@builtin
def quat_identity(dtype: Any = float32) -> Any:
    """The quaternion that does not rotate."""
    return quaternion(0.0, 0.0, 0.0, 1.0, dtype=dtype)


@builtin
def quat_from_axis_angle(axis: Vector, angle: Float) -> Any:
    """The rotation by `angle` radians about `axis`, which must have length 1."""
    require(len(axis) == 3, "`axis` must have length 3")
    half = angle * 0.5
    return quaternion(axis * sin(half), cos(half))


@builtin
def quat_inverse(quat: Q) -> Q:
    """The conjugate, which is the inverse of a unit quaternion."""
    return type(quat)(-quat.x, -quat.y, -quat.z, quat.w)


@builtin
def quat_rotate(quat: Quaternion, vec: Vector) -> Any:
    """A vector rotated by a unit quaternion."""
    axis, twice_w = vector(quat.x, quat.y, quat.z), 2.0 * quat.w
    along = axis * (2.0 * dot(axis, vec))
    return vec * (twice_w * quat.w - 1.0) + along + cross(axis, vec) * twice_w


@builtin
def quat_rotate_inv(quat: Quaternion, vec: Vector) -> Any:
    """A vector rotated by the inverse of a unit quaternion."""
    return quat_rotate(quat_inverse(quat), vec)
