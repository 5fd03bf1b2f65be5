"""exp and the hyperbolic functions: exp(x) = 2^n exp(r), where r = x - n log(2) is small.

The whole number n travels as a *power*: an integer with n plus twice the exponent bias in its
low bits. Each half of that is the exponent field of a normal float, even where 2^n is not one.
"""

from typing import Any

from treadle._frontend import builtin
from treadle._library.elementary.coefficients import EXPM1, LN2_HEAD, LN2_TAIL, LOG2_E, SINH
from treadle._library.elementary.error_free import _exact_ordered_sum
from treadle._library.elementary.formats import (
    ROUNDER,
    _as_exponent,
    _at_least,
    _at_most,
    _bits,
    _constant,
    _from_bits,
    _polynomial,
    _widened,
)
from treadle._library.primitives import abs, copysign, fma, where
from treadle._types import Float

POWER_ROUNDER = (ROUNDER[0] + 2 * 127, ROUNDER[1] + 2 * 1023)

# Beyond plus or minus this, exp is infinite or zero.
EXP_LIMIT = (105.0, 750.0)

# Below the first, expm1 rounds to -1. Above the second it is infinite, but 2^(n - 1) is not.
EXPM1_FLOOR, EXPM1_CEILING = (-20.0, -40.0), (89.0, 710.0)

# Beyond this, tanh rounds to 1.
TANH_LIMIT = (10.0, 20.0)


@builtin
def _scale(x: Float, power: Any) -> Float:
    """x 2^n. The multiplications overflow, underflow and pass NaN on, with no test or branch."""
    half = _as_exponent(power >> 1)
    return x * _from_bits(half) * _from_bits(_as_exponent(power) - half)


@builtin
def _octaves(x: Float) -> tuple[Float, Any]:
    """The whole number nearest to x / log(2), as a float and as a power."""
    rounder = _constant(x, POWER_ROUNDER)
    rounded = fma(x, _constant(x, LOG2_E), rounder)
    return rounded - rounder, _bits(rounded)


@builtin
def _reduce(x: Float) -> tuple[Float, Any]:
    n, power = _octaves(x)
    return fma(n, -_constant(x, LN2_TAIL), fma(n, -_constant(x, LN2_HEAD), x)), power


@builtin
def _unscaled_exp(x: Float) -> tuple[Float, Any]:
    """exp(r) and the power, for `x` within EXP_LIMIT."""
    r, power = _reduce(x)
    return fma(fma(_polynomial(r, EXPM1), r, 1.0), r, 1.0), power


@builtin
def _unscaled_exp_of_sum(head: Float, tail: Float) -> tuple[Float, Any]:
    """The same for head + tail, with little more error than the last rounding."""
    n, power = _octaves(head)
    r = fma(n, -_constant(head, LN2_HEAD), head)  # Exact.
    nudge = fma(n, -_constant(head, LN2_TAIL), tail)
    linear, error = _exact_ordered_sum(type(r)(1.0), r)
    rest = fma(r * r, _polynomial(r, EXPM1), error)
    return linear + fma(nudge, linear + rest, rest), power


@builtin
def _within_exp_limit(x: Float) -> Float:
    limit = _constant(x, EXP_LIMIT)
    return _at_least(_at_most(x, limit), -limit)


@builtin
def exp(x: Float) -> Float:
    """e to the power of `x`."""
    unscaled, power = _unscaled_exp(_within_exp_limit(_widened(x)))
    return type(x)(_scale(unscaled, power))


@builtin
def expm1(x: Float) -> Float:
    """exp(x) - 1, accurate where that is tiny."""
    wide = _widened(x)
    within = _at_least(_at_most(wide, _constant(wide, EXPM1_CEILING)), _constant(wide, EXPM1_FLOOR))
    r, power = _reduce(within)
    small = fma(r * r, _polynomial(r, EXPM1), r)
    half = _from_bits(_as_exponent(power - 1) - _bits(type(r)(1.0)))
    # Halving would round a subnormal number.
    value = where(half == 0.5, small, 2.0 * fma(half, small, half - 0.5))
    return type(x)(copysign(value, wide))


@builtin
def _half_exp(size: Float) -> Float:
    """exp(size) / 2, which is finite a little further out than exp."""
    unscaled, power = _unscaled_exp(_at_most(size, _constant(size, EXP_LIMIT)))
    return _scale(unscaled, power - 1)


@builtin
def sinh(x: Float) -> Float:
    """The hyperbolic sine."""
    size = abs(_widened(x))
    square = size * size
    series = fma(size * square, _polynomial(square, SINH), size)
    half = _half_exp(size)
    return type(x)(copysign(where(size < 1.0, series, half - 0.25 / half), _widened(x)))


@builtin
def cosh(x: Float) -> Float:
    """The hyperbolic cosine."""
    half = _half_exp(abs(_widened(x)))
    return type(x)(_at_least(half + 0.25 / half, type(half)(1.0)))


@builtin
def tanh(x: Float) -> Float:
    """The hyperbolic tangent."""
    size = abs(_widened(x))
    r, power = _reduce(2.0 * _at_most(size, _constant(size, TANH_LIMIT)))
    scale = _from_bits(_as_exponent(power) - _bits(type(r)(1.0)))
    small = fma(r * r, _polynomial(r, EXPM1), r)
    # With E = exp(2 x) = scale (1 + small): (E - 1) / (E + 1), or 1 - 2 / (E + 1), which does not
    # jitter on its way to 1.
    far = size > 0.55
    ratio = where(far, 2.0, fma(scale, small, scale - 1.0)) / fma(scale, small, scale + 1.0)
    return type(x)(copysign(where(far, 1.0 - ratio, ratio), _widened(x)))
