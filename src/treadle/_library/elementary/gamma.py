"""lgamma, and the polygamma functions that are its derivatives.

| Argument | Method |
|---|---|
| From 8 | Stirling's series |
| From 1/2 | (x - 1) (x - 2) / (x + 2) times a polynomial, so that both zeros keep their digits |
| From -32 | The recurrence gamma(x + 1) = x gamma(x), up to that range |
| Below | The reflection gamma(x) gamma(-x) = -pi / (x sin(pi x)) |
"""

import math
from typing import Any

from treadle._frontend import builtin
from treadle._library.elementary.coefficients import LGAMMA, STIRLING
from treadle._library.elementary.error_free import _exact_product, _exact_sum
from treadle._library.elementary.formats import _polynomial, _widened
from treadle._library.elementary.logarithms import log
from treadle._library.elementary.trigonometric import sin
from treadle._library.primitives import abs, floor, fma, rint, where
from treadle._types import Float, float64

STIRLING_FROM = 8.0
REFLECTED_BELOW = -32.0

# B(2 j) / (2 j), of the Bernoulli numbers, for j from 1. They suffice from ASYMPTOTIC_FROM.
BERNOULLI = (1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760, 1 / 12, -3617 / 8160)
ASYMPTOTIC_FROM = 10.0


@builtin
def _lgamma_of_one_plus(t: Float) -> Float:
    """For `t` from -1/2 to STIRLING_FROM - 1."""
    less, less_tail = _exact_sum(t, type(t)(-1.0))
    more, more_tail = _exact_sum(t, type(t)(3.0))
    # Their ratio: a rough quotient, then its residual.
    inverse = 1.0 / more
    s = less * inverse
    s_tail = fma(-s, more_tail, fma(-s, more, less) + less_tail) * inverse
    zeros, zeros_tail = _exact_product(t, s)
    factor = _polynomial(s, LGAMMA)
    return fma(zeros, factor, fma(t, s_tail, zeros_tail) * factor) + 0.0  # Never -0.0.


@builtin
def _stirling(x: Float, logarithm: Float) -> Float:
    return fma(x - 0.5, logarithm - 1.0, _polynomial(1.0 / x, STIRLING))


@builtin(inline=False)
def _lgamma_below_zero(x: float64) -> float64:
    if x < REFLECTED_BELOW:
        sine = sin(math.pi * (x - rint(x)))
        value = -log(abs(x * sine) / math.pi) - _stirling(-x, log(-x))
        return where(x == rint(x), math.inf, value)
    # Each factor is exact, and the product keeps its rounding errors.
    product, tail = x, float64(0.0)
    while x < -0.5:
        x += 1.0
        product, error = _exact_product(product, x)
        tail = fma(tail, x, error)
    value = (_lgamma_of_one_plus(x) - tail / product) - log(abs(product))
    return where(product == 0.0, math.inf, value)


@builtin
def lgamma(x: Float) -> Float:
    """The logarithm of the gamma function's magnitude: +inf at zero and at negative integers."""
    wide = _widened(x)
    logarithm, is_small = log(abs(wide)), wide < 0.5
    value = _lgamma_of_one_plus(where(is_small, wide, wide - 1.0)) - where(is_small, logarithm, 0.0)
    value = where(wide >= STIRLING_FROM, _stirling(wide, logarithm), value)
    if wide < 0.0:
        # In float64, a float32 result keeps its digits even where the terms cancel.
        value = type(wide)(_lgamma_below_zero(float64(wide)))
    return type(x)(value)


@builtin
def _factorial_over_power(order: Any, inverse: float64) -> float64:
    """order! / x^(order + 1)."""
    value = inverse
    for k in range(order):
        value *= float64(k + 1) * inverse
    return value


@builtin(inline=False)
def _positive_polygamma(x: float64, order: Any) -> float64:
    """The recurrence up to where the asymptotic series holds. Its terms all have one sign."""
    total = float64(0.0)
    while x < ASYMPTOTIC_FROM + float64(order):
        total += _factorial_over_power(order, 1.0 / x)
        x += 1.0
    inverse = 1.0 / x
    series = float64(0.0)
    for j in reversed(range(len(BERNOULLI))):
        # Each derivative multiplies the term in x^-(2 j + 2) by its power.
        weight = float64(BERNOULLI[j])
        for k in range(order):
            weight *= float64(2 * j + 2 + k) / float64(k + 1)
        series = fma(series, inverse * inverse, weight)
    total += _factorial_over_power(order, inverse) * fma(series, inverse, 0.5)
    if order == 0:
        return log(x) - total
    total += _factorial_over_power(order - 1, inverse)
    return total if order % 2 == 1 else -total


@builtin
def _polygamma(x: Float, order: Any) -> Float:
    """The derivative of lgamma of order `order + 1`, which must be a literal."""
    wide = float64(x)
    value = _positive_polygamma(where(wide < 0.0, 1.0 - wide, abs(wide)), order)
    if wide < 0.0:
        # polygamma(x) - sign polygamma(1 - x) has the period 1, so take it between 0 and 1.
        sign, below = float64(1 - 2 * (order % 2)), floor(wide)
        periodic = _positive_polygamma(wide - below, order)
        periodic -= sign * _positive_polygamma((below + 1.0) - wide, order)
        value = sign * value + periodic
    return type(x)(value)
