"""Logarithms: x = 2^exponent (1 + f), with 1 + f between sqrt(1/2) and sqrt(2)."""

import math

from treadle._frontend import builtin
from treadle._library.elementary.coefficients import (
    LN2,
    LOG1P,
    LOG2_E,
    LOG10_2_HEAD,
    LOG10_2_TAIL,
    LOG10_E,
    LOG_RATIO,
)
from treadle._library.elementary.error_free import _exact_sum
from treadle._library.elementary.formats import (
    ROUNDER,
    _as_exponent,
    _bits,
    _constant,
    _from_bits,
    _polynomial,
    _widened,
)
from treadle._library.primitives import cast, copysign, fma, isfinite, where
from treadle._types import Float, float32, float64, int32

SMALLEST_NORMAL = (2.0**-126, 2.0**-1022)
SQRT_HALF = math.sqrt(0.5)
SUBNORMAL_SHIFT = 64.0
SUBNORMAL_SCALE = 2.0**SUBNORMAL_SHIFT


@builtin
def _split_normal(x: Float) -> tuple[Float, Float]:
    excess = _bits(x) - _bits(type(x)(SQRT_HALF))
    if type(x) == float64:
        # AVX2 can neither convert an int64 nor shift its sign in, so go through a float's low bits.
        biased = (excess + _bits(float64(1.0))) >> 52
        exponent = _from_bits(biased | _bits(float64(ROUNDER[1]))) - (ROUNDER[1] + 1023.0)
        field = _as_exponent(excess >> 52)
    else:
        exponent = float32(cast(excess, int32) >> 23)
        field = _as_exponent(excess >> 23)
    return exponent, _from_bits(_bits(x) - field) - 1.0


@builtin
def _split(x: Float) -> tuple[Float, Float]:
    """The exponent and f. Where log(x) is infinite or NaN so is the exponent, and f is finite."""
    exponent, f = _split_normal(x)
    infinity = type(x)(math.inf)
    smallest = _constant(x, SMALLEST_NORMAL)
    # One unsigned comparison finds all that is not a positive normal number.
    if _bits(x) - _bits(smallest) >= _bits(infinity) - _bits(smallest):
        exponent, f = _split_normal(x * SUBNORMAL_SCALE)
        exponent = where(x == infinity, infinity, exponent - SUBNORMAL_SHIFT)
        exponent = where(x > 0.0, exponent, where(x == 0.0, -infinity, math.nan))
    return exponent, f


@builtin
def _log1p(f: Float) -> Float:
    if type(f) == float64:
        # 1 + f is (1 + s) / (1 - s). Writing 2 s as f - s f keeps the leading term exact.
        s = f / (2.0 + f)
        square = s * s
        return fma(s, fma(square, _polynomial(square, LOG_RATIO), -f), f)
    return fma(f * f, _polynomial(f, LOG1P), f)


@builtin
def log(x: Float) -> Float:
    """The natural logarithm: -inf at zero, NaN below it."""
    exponent, f = _split(_widened(x))
    return type(x)(fma(exponent, _constant(f, LN2), _log1p(f)))


@builtin
def _log1p_and_octaves(x: Float, octaves: Float) -> Float:
    """log(2^octaves (1 + x))."""
    rounded, lost = _exact_sum(type(x)(1.0), x)
    exponent, f = _split(rounded)
    is_near = exponent == 0.0  # Then `x` is f itself, with all its digits.
    correction = where(is_near | (not isfinite(exponent)), 0.0, lost / rounded)
    return fma(exponent + octaves, _constant(f, LN2), _log1p(where(is_near, x, f)) + correction)


@builtin
def log1p(x: Float) -> Float:
    """log(1 + x), accurate where that is tiny: -inf at -1, NaN below it."""
    wide = _widened(x)
    return type(x)(copysign(_log1p_and_octaves(wide, type(wide)(0.0)), wide))


@builtin
def log2(x: Float) -> Float:
    """The logarithm to base 2: -inf at zero, NaN below it."""
    exponent, f = _split(_widened(x))
    return type(x)(fma(_log1p(f), _constant(f, LOG2_E), exponent))


@builtin
def log10(x: Float) -> Float:
    """The logarithm to base 10: -inf at zero, NaN below it."""
    exponent, f = _split(_widened(x))
    rest = fma(_log1p(f), _constant(f, LOG10_E), exponent * _constant(f, LOG10_2_TAIL))
    return type(x)(fma(exponent, _constant(f, LOG10_2_HEAD), rest))
