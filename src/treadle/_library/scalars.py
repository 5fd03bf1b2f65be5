"""Scalar builtins, and the mathematical constants."""

import math

from treadle._frontend import builtin
from treadle._library import elementary
from treadle._library.primitives import abs, copysign, max, min, trunc, where
from treadle._library.signatures import C, V, overload
from treadle._types import Float, Int, Scalar, bfloat16, float16, float32

# fmt: off
__all__ = [
    "HALF_PI",
    "INF",
    "LN2",
    "LN10",
    "LOG2E",
    "LOG10E",
    "NAN",
    "PHI",
    "PI",
    "TAU",
    "E",
    "clamp",
    "degrees",
    "e",
    "frac",
    "half_pi",
    "inf",
    "lerp",
    "ln2",
    "ln10",
    "log2e",
    "log10e",
    "nan",
    "nonzero",
    "phi",
    "pi",
    "radians",
    "round",
    "sign",
    "smoothstep",
    "step",
    "tau",
]
# fmt: on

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


@overload
@builtin
def clamp(x: V, low: V, high: V) -> V:
    """`x`, or each component, limited to the range from `low` to `high`. NaN gives `low`."""
    return min(max(low, x), high)


@overload
@builtin
def clamp(x: V, low: Scalar, high: Scalar) -> V:
    return min(max(low, x), high)


@overload
@builtin
def clamp(x: Scalar, low: Scalar, high: Scalar) -> Scalar:
    return min(max(low, x), high)


@overload
@builtin
def sign(x: V) -> V:
    """-1 if `x`, or a component, is negative; else 1, for zero and NaN too."""
    result = x
    for k in range(len(x)):
        result[k] = sign(x[k])
    return result


@overload
@builtin
def sign(x: Scalar) -> Scalar:
    return where(x < 0, type(x)(-1), type(x)(1))


@overload
@builtin
def lerp(a: C, b: C, t: Float) -> C:
    """`a * (1 - t) + b * t`: exactly `a` at 0, and `b` at 1. Quaternions are not normalised."""
    return a * (1.0 - t) + b * t


@overload
@builtin
def lerp(a: Float, b: Float, t: Float) -> Float:
    return a * (1.0 - t) + b * t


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
    t = (x - a) / (b - a)
    # Not `clamp`, whose even split would quarter the curvature in `smoothstep(0, h, length(v))`.
    t = where(t >= 0.0, where(t < 1.0, t, 1.0), 0.0)
    return t * t * (3.0 - 2.0 * t)


@builtin
def power(base: Float, exponent: Float) -> Float:
    """The operator `**`."""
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


@builtin
def epsilon(x: Float) -> Float:
    """The gap between 1 and the next number of the type of `x`."""
    if type(x) == float16:
        return float16(2.0**-10)
    if type(x) == bfloat16:
        return bfloat16(2.0**-7)
    return type(x)(2.0**-23 if type(x) == float32 else 2.0**-52)
