"""The exact remainder of a float division."""

from treadle._frontend import builtin
from treadle._library.elementary.formats import _constant, _widened
from treadle._library.primitives import abs, copysign, fma, trunc, where
from treadle._types import Float

# The largest quotient taken in one step: every whole number up to it is a float.
RADIX = (2.0**23, 2.0**52)


@builtin
def _short_remainder(a: Float, b: Float) -> Float:
    """For 0 <= a <= b RADIX. Rounding can make the quotient one too high, but never too low."""
    remainder = fma(-trunc(a / b), b, a)
    return where(remainder < 0.0, remainder + b, remainder)


@builtin(inline=False)
def _long_division(a: Float, b: Float) -> Float:
    """Takes multiples of `b` out of `a`, a digit at a time, until one digit is left."""
    radix = _constant(a, RADIX)
    divisor = b
    while (divisor > 0.0) & (divisor * radix < a):
        divisor = divisor * radix
    remainder = a
    while divisor > b:
        remainder = _short_remainder(remainder, divisor)
        divisor = divisor * (1.0 / radix)
    return remainder


@builtin
def float_remainder(a: Float, b: Float) -> Float:
    """a - b trunc(a / b) without rounding, with the sign of `a`: C's fmod."""
    dividend = abs(_widened(a))
    divisor = abs(_widened(b))
    if dividend > divisor * _constant(divisor, RADIX):
        dividend = _long_division(dividend, divisor)
    remainder = where(dividend < divisor, dividend, _short_remainder(dividend, divisor))
    return type(a)(copysign(remainder, _widened(a)))
