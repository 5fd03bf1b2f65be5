"""Scaling by powers of two, which is exact, to keep intermediates within the range of a float.

These are for float32 and float64. A power is constant between its steps, so its derivative is 0.
"""

from typing import Any

from treadle._frontend import builtin, derivative
from treadle._library.factories import matrix, vector
from treadle._library.primitives import abs, cast, max, min, where
from treadle._types import Float, float32, float64, int32, uint32, uint64


@builtin
def least_normal(like: Float) -> Float:
    return type(like)(2.0**-1022 if type(like) == float64 else 2.0**-126)


@builtin
def largest(a: Any) -> Any:
    """The greatest magnitude in a vector or a matrix. If it holds a NaN, any of them."""
    size = largest(a[0]) if len(type(a)._shape_) == 2 else abs(a[0])
    for k in range(1, len(a)):
        other = largest(a[k]) if len(type(a)._shape_) == 2 else abs(a[k])
        # One instruction, whereas `max` takes three.
        size = where(size > other, size, other)
    return size


@builtin
def power_below(size: Float) -> Float:
    """The greatest power of two up to `size`, among those whose reciprocals are normal too."""
    size = min(max(size, least_normal(size)), 1.0 / least_normal(size))
    if type(size) == float64:
        return cast(cast(size, uint64) >> 52 << 52, float64)
    return cast(cast(size, uint32) >> 23 << 23, float32)


@builtin
def reciprocal_power(power: Float) -> Float:
    """`1 / power` for a result of `power_below`, without a division."""
    if type(power) == float64:
        return cast(uint64(2046 << 52) - cast(power, uint64), float64)
    return cast(uint32(254 << 23) - cast(power, uint32), float32)


@derivative(power_below, "size")
def _(size: Float, power: Float, dsize: Float) -> Float:
    return type(size)(0.0)


@derivative(reciprocal_power, "power")
def _(power: Float, reciprocal: Float, dpower: Float) -> Float:
    return type(power)(0.0)


@builtin
def shrinking(size: Float) -> Float:
    """The power of two that brings `size` near 1."""
    return reciprocal_power(power_below(size))


@builtin
def exponent_of(power: Float) -> int32:
    """The base-2 logarithm of a normal power of two."""
    if type(power) == float64:
        return int32(cast(power, uint64) >> 52) - 1023
    return int32(cast(power, uint32) >> 23) - 127


@builtin
def times_power(x: Float, exponent: int32) -> Float:
    """`x * 2**exponent`, in three steps since that power need not be a float."""
    for _ in range(3):
        if type(x) == float64:
            step = min(max(exponent, -1022), 1022)
            x, exponent = x * cast(uint64(step + 1023) << 52, float64), exponent - step
        else:
            step = min(max(exponent, -126), 126)
            x, exponent = x * cast(uint32(step + 127) << 23, float32), exponent - step
    return x


@builtin
def widened(a: Any) -> Any:
    """A scalar, vector or matrix of 16-bit floats as float32, which holds its products."""
    if len(type(a)._shape_) == 0:
        return float32(a) if type(a)._is_half_ else a
    if not a.dtype._is_half_:
        return a
    if len(type(a)._shape_) == 2:
        return matrix(a, dtype=float32)
    return vector(a, dtype=float32)
