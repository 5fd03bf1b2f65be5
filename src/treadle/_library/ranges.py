"""Scaling by powers of two, which is exact, to keep intermediates within the range of a float.

These are for float32 and float64. The powers are made from bits, so they have no derivative.
"""

from typing import Any

from treadle._frontend import builtin
from treadle._library.primitives import abs, cast, max, min
from treadle._types import Float, float32, float64, uint32, uint64


@builtin
def least_normal(like: Float) -> Float:
    return type(like)(2.0**-1022 if type(like) == float64 else 2.0**-126)


@builtin
def largest(a: Any) -> Any:
    """The greatest magnitude in a vector, a quaternion or a matrix. Ignores NaN."""
    if len(type(a)._shape_) == 2:
        magnitudes = abs(a[0])
        for row in range(1, len(a)):
            magnitudes = max(magnitudes, abs(a[row]))
        return max(magnitudes)
    size = abs(a[0])
    for k in range(1, len(a)):
        size = max(size, abs(a[k]))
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
