"""Rigid transforms, which rotate by `q` and then translate by `p`, and their 4x4 matrices."""

from collections.abc import Sequence
from typing import Any

from treadle._frontend import InOut, builtin
from treadle._library.factories import matrix, matrix_from_cols, transformation, vector
from treadle._library.primitives import abs, where
from treadle._library.quaternions import (
    quat_from_matrix,
    quat_inverse,
    quat_rotate,
    quat_to_matrix,
)
from treadle._library.signatures import Mat44, Quat, Transform, Vec3, overload
from treadle._library.vectors import cross, cw_mul, dot, length, normalize
from treadle._types import float32
from treadle._types.named import transformf

__all__ = [
    "transform_compose",
    "transform_decompose",
    "transform_expand",
    "transform_from_matrix",
    "transform_get_rotation",
    "transform_get_translation",
    "transform_identity",
    "transform_inverse",
    "transform_multiply",
    "transform_point",
    "transform_set_rotation",
    "transform_set_translation",
    "transform_to_matrix",
    "transform_vector",
]


@builtin
def transform_identity(dtype: Any = float32) -> Any:
    """The transform that moves nothing."""
    return transformation(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0, dtype=dtype)


def transform_expand(t: Sequence[float]) -> transformf:
    """The transform for a sequence of seven numbers. For use in Python."""
    return transformf(*t)


@builtin
def transform_get_translation(xform: Transform) -> Any:
    """`xform.p`."""
    return xform.p


@builtin
def transform_get_rotation(xform: Transform) -> Any:
    """`xform.q`."""
    return xform.q


@builtin
def transform_set_translation(xform: InOut[Transform], p: Vec3) -> None:
    """`xform.p = p`."""
    xform.p = p


@builtin
def transform_set_rotation(xform: InOut[Transform], q: Quat) -> None:
    """`xform.q = q`."""
    xform.q = q


@builtin
def transform_multiply(a: Transform, b: Transform) -> Transform:
    """The transform that applies `b`, then `a`. It is also written `a * b`."""
    return type(a)(a.p + quat_rotate(a.q, b.p), a.q * b.q)


@builtin
def transform_inverse(xform: Transform) -> Transform:
    """The transform that undoes `xform`, whose rotation must have length 1."""
    back = quat_inverse(xform.q)
    return type(xform)(-quat_rotate(back, xform.p), back)


@overload
@builtin
def transform_point(xform: Transform, point: Vec3) -> Vec3:
    """A point moved by a transform, or by a 4x4 matrix, whose last row is ignored."""
    return xform.p + quat_rotate(xform.q, point)


@overload
@builtin
def transform_point(mat: Mat44, point: Vec3) -> Vec3:
    return mat[:3, :3] * point + mat[:3, 3]


@overload
@builtin
def transform_vector(xform: Transform, vec: Vec3) -> Vec3:
    """A direction moved by a transform, or by a 4x4 matrix: the translation is ignored."""
    return quat_rotate(xform.q, vec)


@overload
@builtin
def transform_vector(mat: Mat44, vec: Vec3) -> Vec3:
    return mat[:3, :3] * vec


@builtin
def transform_compose(position: Vec3, rotation: Quat, scale: Vec3) -> Any:
    """The 4x4 matrix that scales, then rotates, then translates."""
    turn = quat_to_matrix(rotation)
    result = matrix(shape=(4, 4), dtype=position.dtype)
    for row in range(3):
        result[row] = vector(cw_mul(turn[row], scale), position[row])
    result[3, 3] = 1.0
    return result


@builtin
def _completed(x: Vec3, y: Vec3, z: Vec3) -> tuple[Vec3, Vec3, Vec3]:
    """The axes of a rotation, given axes of which some are zero because their scale is."""
    zero = type(x)()
    if int(x != zero) + int(y != zero) + int(z != zero) == 1:
        a, b, c = x + y + z
        across = normalize(where(abs(a) > abs(c), vector(-b, a, 0.0), vector(0.0, -c, b)))
        x, y = where(x == zero, across, x), where(x == zero, y, across)
    x = where(x == zero, cross(y, z), x)
    y = where(y == zero, cross(z, x), y)
    return x, y, where(z == zero, cross(x, y), z)


@builtin
def transform_decompose(m: Mat44) -> tuple[Any, Any, Any]:
    """The position, rotation and scale for `transform_compose`. `m` must not shear.

    If it mirrors, the scale along x is negative.
    """
    x, y, z = normalize(m[:3, 0]), normalize(m[:3, 1]), normalize(m[:3, 2])
    scale = vector(length(m[:3, 0]), length(m[:3, 1]), length(m[:3, 2]))
    handedness = dot(x, cross(y, z))
    if handedness < 0.0:
        x, scale[0] = -x, -scale[0]
    elif handedness == 0.0:
        x, y, z = _completed(x, y, z)
    return m[:3, 3], quat_from_matrix(matrix_from_cols(x, y, z)), scale


@builtin
def transform_to_matrix(xform: Transform) -> Any:
    """The 4x4 matrix that moves column vectors as `xform` does."""
    return transform_compose(xform.p, xform.q, type(xform.p)(1.0))


@builtin
def transform_from_matrix(mat: Mat44) -> Any:
    """The transform for a 4x4 matrix that only rotates and translates."""
    return transformation(mat[:3, 3], quat_from_matrix(mat))
