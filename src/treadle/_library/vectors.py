"""Builtins on vectors. Those that make sense for quaternions take them too."""

from typing import Any, TypeVar

from treadle._frontend import builtin
from treadle._library.primitives import require, sqrt, where
from treadle._types import Quaternion, Vector

V = TypeVar("V", bound=Vector)
Flat = TypeVar("Flat", Vector, Quaternion)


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
def length(a: Flat) -> Any:
    """The Euclidean length."""
    return sqrt(dot(a, a))


@builtin
def normalize(a: V) -> V:
    """`a` scaled to length 1. A zero vector stays zero, and a zero quaternion becomes identity."""
    size = length(a)
    return where(size > 0.0, a / size, type(a)())


@builtin
def normalize(a: Quaternion) -> Any:
    size = length(a)
    return where(size > 0.0, a * (1.0 / size), type(a)(0.0, 0.0, 0.0, 1.0))
