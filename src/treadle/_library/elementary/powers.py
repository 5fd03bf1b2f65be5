"""pow and cbrt.

pow is exp(y log(x)), which multiplies the logarithm's relative error by up to 745. So the
logarithm carries extra digits: float64 for float32, and a head and a tail for float64.
"""

import math

from treadle._frontend import builtin
from treadle._library.elementary.coefficients import (
    CBRT_GUESS,
    CBRT_HALF,
    CBRT_TWO,
    LN2_HEAD,
    LN2_TAIL,
    PRECISE_LOG_RATIO,
    SHORT_EXP2,
    SHORT_LOG2_RATIO,
    TWO_THIRDS_HEAD,
    TWO_THIRDS_TAIL,
)
from treadle._library.elementary.error_free import _exact_ordered_sum, _exact_product
from treadle._library.elementary.exponential import _scale, _unscaled_exp_of_sum, _within_exp_limit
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
from treadle._library.elementary.logarithms import _split
from treadle._library.primitives import abs, copysign, fma, isfinite, isinf, isnan, trunc, where
from treadle._types import Float, float32, float64

# Far enough out for float32 to overflow and underflow.
OCTAVE_LIMIT = 200.0


@builtin
def _positive_pow32(x: float32, y: float32) -> float32:
    exponent, f = _split(x)
    s = float64(f) / (2.0 + float64(f))
    octaves = float64(y) * fma(s, _polynomial(s * s, SHORT_LOG2_RATIO), float64(exponent))
    octaves = _at_least(_at_most(octaves, float64(OCTAVE_LIMIT)), float64(-OCTAVE_LIMIT))
    rounded = octaves + ROUNDER[1]
    r = octaves - (rounded - ROUNDER[1])
    scale = _from_bits(_as_exponent(_bits(rounded) + 1023))
    return float32(fma(r, _polynomial(r, SHORT_EXP2), 1.0) * scale)


@builtin
def _precise_log1p(f: float64) -> tuple[float64, float64]:
    """2 s + s^3 (2/3 + s^2 P(s^2)) with s = f / (2 + f), as a head and a tail: about 64 bits."""
    divisor, divisor_tail = _exact_ordered_sum(float64(2.0), f)
    inverse = 1.0 / divisor
    s = f * inverse
    s_tail = fma(-s, divisor_tail, fma(-s, divisor, f)) * inverse

    square, square_tail = _exact_product(s, s)
    cube, cube_tail = _exact_product(square, s)
    cube_tail = fma(square_tail, s, cube_tail)
    series = fma(square, _polynomial(square, PRECISE_LOG_RATIO), TWO_THIRDS_TAIL[1])
    factor, factor_tail = _exact_ordered_sum(float64(TWO_THIRDS_HEAD[1]), series)
    term, term_tail = _exact_product(cube, factor)
    term_tail = fma(cube, factor_tail, fma(cube_tail, factor, term_tail))

    head, tail = _exact_ordered_sum(s + s, term)
    slope = 2.0 * fma(square, square, square) + 2.0  # Of the whole series, 2 / (1 - s^2).
    return head, tail + fma(s_tail, slope, term_tail)


@builtin
def _positive_pow64(x: float64, y: float64) -> float64:
    exponent, f = _split(x)
    whole, whole_tail = _exact_product(exponent, float64(LN2_HEAD[1]))
    part, part_tail = _precise_log1p(f)
    logarithm, error = _exact_ordered_sum(whole, part)
    logarithm_tail = fma(exponent, LN2_TAIL[1], whole_tail) + (part_tail + error)

    head, tail = _exact_product(y, logarithm)
    limited = _within_exp_limit(head)
    tail = where(limited == head, fma(y, logarithm_tail, tail), 0.0)
    unscaled, power = _unscaled_exp_of_sum(limited, tail)
    return _scale(unscaled, power)


@builtin
def _pow(x: Float, y: Float) -> Float:
    if type(x) == float64:
        value = _positive_pow64(abs(x), y)
    else:
        value = _positive_pow32(abs(x), y)
    if (x <= 0.0) | isnan(value):
        whole = trunc(y) == y
        half = 0.5 * y
        value = where(whole & (trunc(half) != half), copysign(value, x), value)
        value = where((x < 0.0) & isfinite(x) & (not whole), math.nan, value)
        value = where((x == 1.0) | ((x == -1.0) & isinf(y)), 1.0, value)
    return value


@builtin
def pow(x: Float, y: Float) -> Float:
    """`x` to the power of `y`. A negative `x` gives NaN unless `y` is a whole number."""
    # Squares and their derivatives are so common that they are worth a test, which folds away
    # for a constant.
    if (y == 2.0) | (y == 1.0) | (y == 0.0):
        return where(y == 2.0, x * x, where(y == 1.0, x, 1.0))
    return type(x)(_pow(_widened(x), _widened(y)))


@builtin
def _improved_cbrt(root: Float, cube: Float) -> Float:
    """One step of Newton's method."""
    square = root * root
    return root + fma(-square, root, cube) / (3.0 * square)


@builtin
def cbrt(x: Float) -> Float:
    """The real cube root, negative for a negative `x`."""
    exponent, f = _split(abs(_widened(x)))
    rounder = _constant(f, ROUNDER)
    rounded = fma(exponent, 1.0 / 3.0, rounder)
    left = fma(rounded - rounder, -3.0, exponent)  # -1, 0 or 1
    cube = (1.0 + f) * where(left < 0.0, 0.5, left + 1.0)
    factor = where(left < 0.0, _constant(f, CBRT_HALF), _constant(f, CBRT_TWO))
    root = _improved_cbrt(_polynomial(f, CBRT_GUESS) * where(left == 0.0, 1.0, factor), cube)
    if type(f) == float64:
        root = _improved_cbrt(root, cube)
    root = _from_bits(_bits(root) + _as_exponent(_bits(rounded)))
    return where(isfinite(exponent), type(x)(copysign(root, _widened(x))), x)
