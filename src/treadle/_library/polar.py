"""The length and the direction of a vector of float32 or float64, at any magnitude.

The usual path squares the components. Where that leaves the range, a branch does it again on a
scaled copy. The derivatives are rules, written with the direction, so they square nothing.

`_autodiff/polar_forms.py` knows the functions that start with `polar_` by name.
"""

from typing import Any

from treadle._frontend import builtin, derivative
from treadle._library.primitives import cast, sqrt, where
from treadle._library.ranges import least_normal
from treadle._library.signatures import Flat, V
from treadle._types import Float, float64, int32, int64


@builtin
def sum_of_products(a: Flat, b: Flat) -> Any:
    total = a[0] * b[0]
    for k in range(1, len(a)):
        total += a[k] * b[k]
    return total


@builtin
def _is_out_of_range(square: Float) -> bool:
    """Whether a sum of squares is zero, subnormal, infinite or NaN."""
    # Shifted so that the bits of the normal numbers are the least integers: one comparison.
    if type(square) == float64:
        return cast(square, int64) + (2047 << 52) >= -(2 << 52)
    return cast(square, int32) + (255 << 23) >= -(2 << 23)


@builtin
def _rescaling(square: Float) -> tuple[Float, Float]:
    """A power of two for a vector whose square is out of range, and its reciprocal."""
    power = type(square)(2.0**600 if type(square) == float64 else 2.0**100)
    # The other lanes of a group overflow, which is quick, whereas underflow may not be.
    is_large = square > power
    return where(is_large, 1.0 / power, power), where(is_large, power, 1.0 / power)


@builtin
def polar_length(a: V) -> Any:
    square = sum_of_products(a, a)
    size = sqrt(square)
    if _is_out_of_range(square):
        scale, back = _rescaling(square)
        size = sqrt(sum_of_products(a * scale, a * scale)) * back
    return size


@builtin
def _with_length(a: V, fallback: V) -> tuple[V, Any]:
    """A multiple of `a` and its length, both in range. Zero and NaN give `fallback` and 1."""
    square = sum_of_products(a, a)
    size = sqrt(square)
    if _is_out_of_range(square):
        a = a * _rescaling(square)[0]
        size = sqrt(sum_of_products(a, a))
        a, size = where(size > 0.0, a, fallback), where(size > 0.0, size, 1.0)
    return a, size


@builtin
def polar_direction(a: V) -> V:
    a, size = _with_length(a, type(a)())
    return a / size


@builtin
def polar_axis(a: V) -> V:
    """A direction that, unlike that of `normalize`, promises no slope at zero."""
    return polar_direction(a)


@builtin
def unit_quaternion(a: V) -> V:
    a, size = _with_length(a, type(a)(0.0, 0.0, 0.0, 1.0))
    return a * (1.0 / size)


@builtin
def polar_gradient(a: V, size: Float) -> V:
    """The direction of `a`, given its length."""
    direction = a * (1.0 / size)
    if size < least_normal(size):
        direction = a / where(size == 0.0, 1.0, size)
    return direction


@builtin
def _turn(direction: V, size: Float, da: V) -> V:
    """The tangent of a direction, or zero where `size` is."""
    across = da - direction * sum_of_products(direction, da)
    # The reciprocal of a subnormal size may overflow.
    lift = where(size < least_normal(size), type(size)(2.0**60), 1.0)
    return where(size == 0.0, type(da)(), across * (1.0 / (size * lift)) * lift)


@derivative(polar_length, "a")
def _(a: V, size: Any, da: V) -> Any:
    return sum_of_products(polar_gradient(a, size), da)


# `size` follows from `a`, so this rule covers both.
@derivative(polar_gradient, "a")
def _(a: V, size: Float, direction: V, da: V) -> V:
    return _turn(direction, size, da)


@derivative(polar_direction, "a")
@derivative(polar_axis, "a")
@derivative(unit_quaternion, "a")
def _(a: V, direction: V, da: V) -> V:
    return _turn(direction, sum_of_products(direction, a), da)
