"""Functions that go with jets. Those on plain values take jets as any other builtin does."""

from typing import Any

from treadle._diagnostics import CompileError
from treadle._frontend import builtin, intrinsic
from treadle._frontend.calls import Caller
from treadle._frontend.values import (
    describe,
    is_literal,
    is_scalar,
    machine_type,
    members,
    typed,
)
from treadle._library.elementary import cos, sin
from treadle._library.factories import matrix_from_cols, quaternion, vector
from treadle._library.primitives import sqrt
from treadle._library.signatures import Vec3
from treadle._library.vectors import length_sq
from treadle._types import Float, int32
from treadle._types import vector as vector_type

__all__ = ["value"]

Vec2 = vector_type(2, Float)

# With half the angle below a half, the next term is under float64's rounding.
_TERMS = 8


@intrinsic
def value(caller: Caller, x: Any) -> Any:
    """The value of a scalar jet, or a float as it is. A tape or JAX differentiates through it."""
    if is_literal(x):
        return float(x)
    if is_scalar(x) and machine_type(x.type).is_float:
        return x
    if hasattr(getattr(x, "type", None), "_lifted_"):
        if is_scalar(found := members(typed(x)).get("value")):
            return found
    raise CompileError(f"`value` takes a float or a scalar jet, not {describe(x)}")


@builtin
def unit_vector(like: Any, direction: int32) -> Any:
    unit = type(like)()
    unit[direction] = 1.0
    return unit


@builtin
def make_vec2(x: Float, y: Float) -> Any:
    """A vector from its components."""
    return vector(x, y)


@builtin
def make_vec3(x: Float, y: Float, z: Float) -> Any:
    """A vector from its components."""
    return vector(x, y, z)


@builtin
def make_quat(x: Float, y: Float, z: Float, w: Float) -> Any:
    """A quaternion from its components."""
    return quaternion(x, y, z, w)


@builtin
def make_mat22(c0: Vec2, c1: Vec2) -> Any:
    """A matrix from its columns."""
    return matrix_from_cols(c0, c1)


@builtin
def make_mat32(c0: Vec3, c1: Vec3) -> Any:
    """A matrix from its columns."""
    return matrix_from_cols(c0, c1)


@builtin
def make_mat33(c0: Vec3, c1: Vec3, c2: Vec3) -> Any:
    """A matrix from its columns."""
    return matrix_from_cols(c0, c1, c2)


@builtin
def perp(v: Vec2) -> Any:
    """`v` after a quarter turn anticlockwise."""
    return vector(-v.y, v.x)


@builtin
def cross2(a: Vec2, b: Vec2) -> Any:
    """The signed area of the parallelogram of two vectors."""
    return a.x * b.y - a.y * b.x


@builtin
def exp_map(v: Vec3) -> Any:
    """The unit quaternion that turns about `v` by its length. It is smooth at zero."""
    half_squared = 0.25 * length_sq(v)
    cosine, sinc = v.dtype(1.0), v.dtype(1.0)
    if half_squared < 0.25:
        for k in range(_TERMS, 0, -1):
            cosine = 1.0 - cosine * half_squared * (1.0 / v.dtype(2 * k * (2 * k - 1)))
            sinc = 1.0 - sinc * half_squared * (1.0 / v.dtype(2 * k * (2 * k + 1)))
    else:
        half = sqrt(half_squared)
        cosine, sinc = cos(half), sin(half) / half
    return quaternion(v * (0.5 * sinc), cosine)
