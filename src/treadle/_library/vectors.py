"""Builtins on vectors. Those that make sense for quaternions or matrices take them too."""

from typing import Any

from treadle._frontend import builtin
from treadle._library.factories import vector
from treadle._library.primitives import abs, max, min, require, sqrt, where
from treadle._library.signatures import Flat, M, Quat, V, Vec, overload
from treadle._types import Float, Vector, float16, float32, uint32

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
    total = a[0] * b[0]
    for k in range(1, len(a)):
        total += a[k] * b[k]
    return total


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
def _widened(a: Flat) -> Any:
    """`a` in a type that holds its squares, which float16 does only from 0.008 to 255."""
    if a.dtype == float16:
        wide = vector(length=len(a), dtype=float32)
        for k in range(len(a)):
            wide[k] = float32(a[k])
        return wide
    return a


@builtin
def _narrowed(wide: Any, like: Flat) -> Flat:
    for k in range(len(like)):
        like[k] = like.dtype(wide[k])
    return like


@builtin
def length(a: Flat) -> Any:
    """The Euclidean length. Its derivative at zero is zero."""
    square = length_sq(_widened(a))
    # Guarded on both sides, so that neither direction of differentiation meets sqrt'(0).
    vanishes = square == 0
    return a.dtype(where(vanishes, 0, sqrt(where(vanishes, 1, square))))


@overload
@builtin
def normalize(a: Vec) -> Vec:
    """`a` scaled to length 1. A zero vector stays zero, and a zero quaternion becomes identity."""
    wide = _widened(a)
    square = dot(wide, wide)
    scaled = wide / sqrt(where(square > 0.0, square, 1.0))
    return where(square > 0.0, _narrowed(scaled, a), type(a)())


@overload
@builtin
def normalize(a: Quat) -> Quat:
    wide = _widened(a)
    square = dot(wide, wide)
    scaled = wide * (1.0 / sqrt(where(square > 0.0, square, 1.0)))
    return where(square > 0.0, _narrowed(scaled, a), type(a)(0.0, 0.0, 0.0, 1.0))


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
    square = dot(v, v)
    return where(square <= delta * delta, 0.5 * square, delta * (length(v) - 0.5 * delta))


@builtin
def norm_pseudo_huber(v: Vec, delta: Float = 1.0) -> Any:
    """`delta * sqrt(1 + length_sq(v) / delta**2)`: a length that is smooth at zero."""
    return delta * sqrt(1.0 + dot(v, v) / (delta * delta))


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
