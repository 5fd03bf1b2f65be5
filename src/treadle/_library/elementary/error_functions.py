"""erf, erfc and their inverses: a polynomial near the middle, and exp(-x^2) in the tails."""

import math

from treadle._frontend import builtin
from treadle._library.elementary.coefficients import (
    ERF,
    ERFC_PIVOT,
    ERFCINV_GUESS,
    ERFINV,
    HALF_SQRT_PI,
    LOG_ERFC,
    SCALED_ERFC,
)
from treadle._library.elementary.error_free import _exact_ordered_sum, _exact_product
from treadle._library.elementary.exponential import _scale, _unscaled_exp, _unscaled_exp_of_sum
from treadle._library.elementary.formats import _at_most, _constant, _polynomial, _widened
from treadle._library.elementary.logarithms import log
from treadle._library.primitives import abs, copysign, fma, sqrt, where
from treadle._types import Float

# Beyond these, erf rounds to 1 and erfc to 0.
ERF_LIMIT = (4.0, 6.0)
ERFC_LIMIT = (10.1, 27.3)


@builtin
def erf(x: Float) -> Float:
    """The error function."""
    wide = _widened(x)
    value = fma(wide, _polynomial(wide * wide, ERF), wide)
    if abs(wide) > 1.0:
        size = _at_most(abs(wide), _constant(wide, ERF_LIMIT))
        unscaled, power = _unscaled_exp(_polynomial(size - 1.0, LOG_ERFC))
        value = copysign(1.0 - _scale(unscaled, power), wide)
    return type(x)(value)


@builtin
def _times_scaled_erfc(factor: Float, x: Float) -> Float:
    """factor exp(x^2) erfc(x), for `x` from 1/2 to ERFC_LIMIT."""
    pivot = _constant(x, ERFC_PIVOT)
    excess = _polynomial((x - pivot) / (x + pivot), SCALED_ERFC)
    # factor (1 + excess) / (1 + 2 x): a rough quotient, then its residual.
    divisor, divisor_tail = _exact_ordered_sum(x + x, type(x)(1.0))
    inverse = 1.0 / divisor
    rough = fma(factor, excess, factor) * inverse
    residual = fma(-rough, divisor_tail, fma(factor, excess, fma(-rough, divisor, factor)))
    return fma(residual, inverse, rough)


@builtin
def erfc(x: Float) -> Float:
    """1 - erf(x), accurate where that is tiny."""
    wide = _widened(x)
    head, tail = _exact_ordered_sum(type(wide)(1.0), -wide)
    value = head + fma(-wide, _polynomial(wide * wide, ERF), tail)
    if abs(wide) > 0.5:
        size = _at_most(abs(wide), _constant(wide, ERFC_LIMIT))
        exponent, exponent_tail = _exact_product(-size, size)
        unscaled, power = _unscaled_exp_of_sum(exponent, exponent_tail)
        small = _scale(_times_scaled_erfc(unscaled, size), power)
        value = where(wide < 0.0, 2.0 - small, small)
    return type(x)(value)


@builtin(inline=False)
def _inverse_tail(complement: Float) -> Float:
    """erfcinv below 1/4: a guess, and one third-order step towards erfc(y) = complement."""
    root = sqrt(-log(complement))
    guess = root * _polynomial(1.0 / sqrt(root), ERFCINV_GUESS)
    square, square_tail = _exact_product(guess, guess)
    unscaled, power = _unscaled_exp_of_sum(square, square_tail)
    # Both sides are multiplied by exp(guess^2), so nothing is subnormal.
    miss = fma(-_scale(complement, power), unscaled, _times_scaled_erfc(type(guess)(1.0), guess))
    step = miss * _constant(miss, HALF_SQRT_PI)
    return where(complement == 0.0, math.inf, guess + fma(guess * step, step, step))


@builtin
def _inverse_erf(x: Float, complement: Float) -> Float:
    """Takes 1 - |x| as well, since whichever of the two is small has digits the other lacks."""
    value = fma(x, _polynomial(x * x, ERFINV), x)
    if complement < 0.25:
        value = _inverse_tail(complement)
    return copysign(value, x)


@builtin
def erfinv(x: Float) -> Float:
    """The inverse of erf: infinite at -1 and 1, NaN beyond them."""
    wide = _widened(x)
    return type(x)(_inverse_erf(wide, 1.0 - abs(wide)))


@builtin
def erfcinv(x: Float) -> Float:
    """The inverse of erfc: infinite at 0 and 2, NaN beyond them."""
    wide = _widened(x)
    return type(x)(_inverse_erf(1.0 - wide, where(wide > 1.0, 2.0 - wide, wide)))
