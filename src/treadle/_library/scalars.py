"""Scalar builtins, and the mathematical constants."""

import math
from typing import Any

from treadle._frontend import builtin
from treadle._library import elementary
from treadle._library.primitives import abs, copysign, max, min, trunc, where
from treadle._types import Float, Int, Scalar

pi = PI = math.pi
half_pi = HALF_PI = math.pi / 2
tau = TAU = math.tau
e = E = math.e
phi = PHI = (1 + math.sqrt(5)) / 2
ln2 = LN2 = math.log(2)
ln10 = LN10 = math.log(10)
log2e = LOG2E = 1 / math.log(2)
log10e = LOG10E = math.log10(math.e)
inf = INF = math.inf
nan = NAN = math.nan


@builtin
def clamp(x: Scalar, low: Scalar, high: Scalar) -> Scalar:
    """`x`, limited to the range from `low` to `high`. NaN gives `low`."""
    return min(max(x, low), high)


@builtin
def sign(x: Any) -> Any:
    """-1 if `x` is negative, else 1, for zero too."""
    return where(x < 0, type(x)(-1), type(x)(1))


@builtin
def step(x: Scalar) -> Scalar:
    """1 if `x` is negative, else 0."""
    return type(x)(x < 0)


@builtin
def nonzero(x: Scalar) -> Scalar:
    """1 if `x` is not zero, else 0."""
    return type(x)(x != 0)


@builtin
def round(x: Float) -> Float:
    """The nearest whole number; halves go away from zero."""
    whole = trunc(x)
    return whole + copysign(type(x)(abs(x - whole) >= 0.5), x)


@builtin
def frac(x: Float) -> Float:
    """What `trunc` removes from `x`, which has its sign."""
    return x - trunc(x)


@builtin
def degrees(x: Float) -> Float:
    """An angle in radians, converted to degrees."""
    return x * (180.0 / math.pi)


@builtin
def radians(x: Float) -> Float:
    """An angle in degrees, converted to radians."""
    return x * (math.pi / 180.0)


@builtin
def smoothstep(a: Float, b: Float, x: Float) -> Float:
    """A cubic step from 0 at `a` to 1 at `b`, flat at both ends."""
    t = clamp((x - a) / (b - a), 0.0, 1.0)
    return t * t * (3.0 - 2.0 * t)


@builtin
def power(base: Float, exponent: Float) -> Float:
    """The operator `**`."""
    # Exact, and so common that it is worth a test, which folds away for a constant.
    if exponent == 2.0:
        return base * base
    return elementary.pow(base, exponent)


@builtin
def power(base: Int, exponent: Int) -> Int:
    if exponent == 2:
        return base * base
    result, factor, bits = type(base)(1), base, exponent
    if exponent < 0:
        # As for `/`, the exact result is truncated.
        factor, bits = 1 / base, 2 - (exponent & 1)
    while bits != 0:
        result = where(bits & 1, result * factor, result)
        factor, bits = factor * factor, bits >> 1
    return result
