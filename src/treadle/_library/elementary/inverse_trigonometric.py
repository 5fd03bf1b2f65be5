"""asin, acos, atan and atan2: each is up to two quarter turns plus a small angle's odd series."""

from typing import Any

from treadle._frontend import builtin
from treadle._library.elementary.coefficients import ASIN, ATAN, HALF_PI_HEAD, HALF_PI_TAIL
from treadle._library.elementary.formats import _at_most, _constant, _polynomial, _widened
from treadle._library.primitives import abs, copysign, fma, sqrt, where
from treadle._types import Float


@builtin
def _angle(quarters: Float, first: Float, square: Float, series: Any) -> Float:
    """quarters pi/2 + first (1 + square P(square))"""
    head = fma(quarters, _constant(first, HALF_PI_HEAD), first)
    tail = quarters * _constant(first, HALF_PI_TAIL)
    return head + fma(first * square, _polynomial(square, series), tail)


@builtin
def _fold_sine(x: Float) -> tuple[Any, Float, Float]:
    """Above 1/2, acos(x) is 2 asin(s) with s^2 = (1 - x) / 2. Gives whether so, 2 s and s^2."""
    size = _at_most(abs(x), type(x)(1.0))
    folded = size > 0.5
    square = where(folded, fma(size, -0.5, 0.5), size * size)
    return folded, 2.0 * sqrt(square), square


@builtin
def asin(x: Float) -> Float:
    """The angle in [-pi/2, pi/2] whose sine is `x`. Clamps `x` to [-1, 1] first."""
    sine = _widened(x)
    folded, chord, square = _fold_sine(sine)
    quarters = where(folded, type(sine)(1.0), 0.0)
    angle = _angle(quarters, where(folded, -chord, abs(sine)), square, ASIN)
    return type(x)(copysign(angle, sine))


@builtin
def acos(x: Float) -> Float:
    """The angle in [0, pi] whose cosine is `x`. Clamps `x` to [-1, 1] first."""
    cosine = _widened(x)
    folded, chord, square = _fold_sine(cosine)
    quarters = where(folded, where(cosine < 0.0, type(cosine)(2.0), 0.0), 1.0)
    first = where(folded, copysign(chord, cosine), -cosine)
    return type(x)(_angle(quarters, first, square, ASIN))


@builtin
def atan(x: Float) -> Float:
    """The angle in [-pi/2, pi/2] whose tangent is `x`."""
    tangent = _widened(x)
    size = abs(tangent)
    steep = size > 1.0
    slope = where(steep, -1.0 / size, size)
    angle = _angle(where(steep, type(size)(1.0), 0.0), slope, slope * slope, ATAN)
    return type(x)(copysign(angle, tangent))


@builtin
def atan2(y: Float, x: Float) -> Float:
    """The angle in [-pi, pi] from the positive x axis to the point (`x`, `y`)."""
    rise = abs(_widened(y))
    run = abs(_widened(x))
    one = type(run)(1.0)
    steep = rise > run
    slope = where(steep, -run, rise) / where(steep, rise, run)
    slope = where(rise == run, where(run == 0.0, 0.0, one), slope)  # 0 / 0 and inf / inf
    side = copysign(one, _widened(x))
    angle = _angle(where(steep, one, one - side), slope * side, slope * slope, ATAN)
    return type(x)(copysign(angle, _widened(y)))
