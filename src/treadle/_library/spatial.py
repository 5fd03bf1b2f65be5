"""Spatial vectors: twists (angular, then linear velocity) and wrenches (torque, then force)."""

from typing import Any

from treadle._frontend import builtin
from treadle._library.factories import matrix, vector
from treadle._library.quaternions import quat_rotate
from treadle._library.signatures import Mat33, Transform, Vec3, Vec6
from treadle._library.vectors import cross, dot

__all__ = [
    "spatial_adjoint",
    "spatial_bottom",
    "spatial_cross",
    "spatial_cross_dual",
    "spatial_dot",
    "spatial_top",
    "transform_twist",
    "transform_wrench",
    "velocity_at_point",
]


@builtin
def spatial_top(svec: Vec6) -> Any:
    """The angular velocity of a twist, or the torque of a wrench."""
    return svec[:3]


@builtin
def spatial_bottom(svec: Vec6) -> Any:
    """The linear velocity of a twist, or the force of a wrench."""
    return svec[3:]


@builtin
def spatial_dot(a: Vec6, b: Vec6) -> Any:
    """The dot product: for a twist and a wrench, the power."""
    return dot(a, b)


@builtin
def spatial_cross(a: Vec6, b: Vec6) -> Vec6:
    """The rate of change of the twist `b`, when it is carried along by the twist `a`."""
    return vector(cross(a[:3], b[:3]), cross(a[3:], b[:3]) + cross(a[:3], b[3:]))


@builtin
def spatial_cross_dual(a: Vec6, b: Vec6) -> Vec6:
    """The rate of change of the wrench `b`, when it is carried along by the twist `a`."""
    return vector(cross(a[:3], b[:3]) + cross(a[3:], b[3:]), cross(a[:3], b[3:]))


@builtin
def spatial_adjoint(r: Mat33, s: Mat33) -> Any:
    """The 6x6 matrix with the blocks `[[r, 0], [s, r]]`."""
    result = matrix(shape=(6, 6), dtype=r.dtype)
    result[:3, :3] = r
    result[3:, :3] = s
    result[3:, 3:] = r
    return result


@builtin
def transform_twist(t: Transform, x: Vec6) -> Vec6:
    """A twist, expressed in the frame that `t` leads to."""
    angular = quat_rotate(t.q, x[:3])
    return vector(angular, quat_rotate(t.q, x[3:]) + cross(t.p, angular))


@builtin
def transform_wrench(t: Transform, x: Vec6) -> Vec6:
    """A wrench, expressed in the frame that `t` leads to."""
    force = quat_rotate(t.q, x[3:])
    return vector(quat_rotate(t.q, x[:3]) + cross(t.p, force), force)


@builtin
def velocity_at_point(qd: Vec6, r: Vec3) -> Vec3:
    """The linear velocity at the offset `r` on a body whose twist is `qd`."""
    return qd[3:] + cross(qd[:3], r)
