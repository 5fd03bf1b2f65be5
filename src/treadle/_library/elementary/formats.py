"""What lets one definition serve float32 and float64: constants, polynomials and bit fields.

A *pair* is a compile-time tuple with an entry for float32 and one for float64.
"""

from typing import Any

from treadle._frontend import builtin
from treadle._library.primitives import cast, fma, where
from treadle._types import Float, float32, float64, uint32, uint64

# Adding this rounds a small number to a whole one, and leaves it in the low bits of the sum.
ROUNDER = (1.5 * 2.0**23, 1.5 * 2.0**52)


@builtin
def _widened(x: Float) -> Any:
    """`x` in the type that its functions are computed in."""
    if type(x)._is_half_:
        return float32(x)
    return x


@builtin
def _constant(like: Float, pair: Any) -> Float:
    if type(like) == float64:
        return float64(pair[1])
    return float32(pair[0])


@builtin
def _horner(x: Float, coefficients: Any) -> Float:
    value = type(x)(coefficients[len(coefficients) - 1])
    for coefficient in reversed(coefficients[: len(coefficients) - 1]):
        value = fma(value, x, coefficient)
    return value


@builtin
def _polynomial(x: Float, pair: Any) -> Float:
    if type(x) == float64:
        return _horner(x, pair[1])
    return _horner(x, pair[0])


@builtin
def _bits(x: Float) -> Any:
    if type(x) == float64:
        return cast(x, uint64)
    return cast(x, uint32)


@builtin
def _from_bits(bits: Any) -> Any:
    if type(bits) == uint64:
        return cast(bits, float64)
    return cast(bits, float32)


@builtin
def _as_exponent(bits: Any) -> Any:
    """The low bits, moved to the exponent field."""
    if type(bits) == uint64:
        return bits << 52
    return bits << 23


@builtin
def _as_sign(bits: Any) -> Any:
    """The lowest bit, moved to the sign."""
    if type(bits) == uint64:
        return bits << 63
    return bits << 31


@builtin
def _at_most(x: Float, limit: Float) -> Float:
    """Unlike `min`, this keeps a NaN."""
    return where(x > limit, limit, x)


@builtin
def _at_least(x: Float, limit: Float) -> Float:
    """Unlike `max`, this keeps a NaN."""
    return where(x < limit, limit, x)
