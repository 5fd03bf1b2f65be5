"""Builtins on vectors. Those that make sense for quaternions or matrices take them too."""

from typing import Any

from treadle._frontend import builtin
from treadle._library.factories import vector
from treadle._library.polar import polar_direction, polar_length, sum_of_products, unit_quaternion
from treadle._library.primitives import abs, copysign, max, min, require, where
from treadle._library.ranges import widened
from treadle._library.signatures import Flat, M, Quat, V, Vec, overload
from treadle._types import Float, Vector, uint32

__all__ = [
    "argmax",
    "argmin",
    "cross",
    "cw_div",
    "cw_mul",
    "dot",
    "length",
    "length_sq",
    "norm_huber",
    "norm_l1",
    "norm_l2",
    "norm_pseudo_huber",
    "normalize",
    "smooth_normalize",
]


@builtin
def dot(a: Flat, b: Flat) -> Any:
    """The sum of the products of the components."""
    return sum_of_products(a, b)


@builtin
def cross(a: V, b: V) -> V:
    """The cross product of two vectors of length 3."""
    require(len(a) == 3, "`cross` takes vectors of length 3")
    # Not fused, so that the product of parallel vectors is exactly zero.
    forward = type(a)(a.y * b.z, a.z * b.x, a.x * b.y)
    return forward - type(a)(a.z * b.y, a.x * b.z, a.y * b.x)


@builtin
def length_sq(a: Flat) -> Any:
    """The square of the Euclidean length."""
    return dot(a, a)


@builtin
def _as_vector(a: Flat) -> Any:
    wide = vector(length=len(a), dtype=type(widened(a[0])))
    for k in range(len(a)):
        wide[k] = widened(a[k])
    return wide


@builtin
def _narrowed(wide: Any, like: Flat) -> Flat:
    for k in range(len(like)):
        like[k] = like.dtype(wide[k])
    return like


@builtin
def length(a: Flat) -> Any:
    """The Euclidean length. Its derivative at zero is zero."""
    return a.dtype(polar_length(_as_vector(a)))


@overload
@builtin
def normalize(a: Vec) -> Vec:
    """`a` scaled to length 1. A zero vector stays zero, and a zero quaternion becomes identity."""
    return _narrowed(polar_direction(_as_vector(a)), a)


@overload
@builtin
def normalize(a: Quat) -> Quat:
    return _narrowed(unit_quaternion(_as_vector(a)), a)


@builtin
def norm_l1(v: Vec) -> Any:
    """The sum of the magnitudes of the components."""
    total = abs(v[0])
    for k in range(1, len(v)):
        total += abs(v[k])
    return total


@builtin
def norm_l2(v: Vec) -> Any:
    """The same as `length`."""
    return length(v)


@builtin
def norm_huber(v: Vec, delta: Float = 1.0) -> Any:
    """Half the square of the length, up to the length `delta`; beyond it, a straight line."""
    wide, limit = widened(v), widened(delta)
    size = length(wide)
    return v.dtype(where(size <= abs(limit), 0.5 * dot(wide, wide), limit * (size - 0.5 * limit)))


@builtin
def norm_pseudo_huber(v: Vec, delta: Float = 1.0) -> Any:
    """`delta * sqrt(1 + length_sq(v) / delta**2)`: a length that is smooth at zero."""
    return copysign(length(vector(v, delta)), delta)


@builtin
def smooth_normalize(v: Vec, delta: Float = 1.0) -> Vec:
    """`v / norm_pseudo_huber(v, delta)`, which is smooth at zero."""
    return v / norm_pseudo_huber(v, delta)


@builtin
def _first_equal(a: Vector, wanted: Any) -> uint32:
    position = uint32(0)
    for k in reversed(range(len(a))):
        position = where(a[k] == wanted, uint32(k), position)
    return position


@builtin
def argmin(a: Vector) -> uint32:
    """The index of the first least component. Ignores NaN, and is 0 if all are NaN."""
    return _first_equal(a, min(a))


@builtin
def argmax(a: Vector) -> uint32:
    """The index of the first greatest component. Ignores NaN, and is 0 if all are NaN."""
    return _first_equal(a, max(a))


@overload
@builtin
def cw_mul(a: V, b: V) -> V:
    """The product of two vectors or two matrices, component by component."""
    result = a
    for k in range(len(a)):
        result[k] = a[k] * b[k]
    return result


@overload
@builtin
def cw_mul(a: M, b: M) -> M:
    result = a
    for row in range(len(a)):
        result[row] = cw_mul(a[row], b[row])
    return result


@overload
@builtin
def cw_div(a: V, b: V) -> V:
    """The quotient of two vectors or two matrices, component by component."""
    result = a
    for k in range(len(a)):
        result[k] = a[k] / b[k]
    return result


@overload
@builtin
def cw_div(a: M, b: M) -> M:
    result = a
    for row in range(len(a)):
        result[row] = cw_div(a[row], b[row])
    return result
