"""The derivatives of the elementary functions, whose bodies work on bits and so have none.

Each rule is a tangent times a slope. Slopes are written with functions that have rules themselves,
and choose a safe operand *before* a singular operation, so they can be differentiated in turn.
"""

import math
from typing import Any

from treadle._frontend import builtin, derivative
from treadle._library.elementary.error_functions import erf, erfc, erfcinv, erfinv
from treadle._library.elementary.exponential import cosh, exp, expm1, sinh, tanh
from treadle._library.elementary.formats import _constant, _widened
from treadle._library.elementary.gamma import _polygamma, lgamma
from treadle._library.elementary.inverse_hyperbolic import FAR, acosh, asinh, atanh
from treadle._library.elementary.inverse_trigonometric import acos, asin, atan, atan2
from treadle._library.elementary.logarithms import SMALLEST_NORMAL, log, log1p, log2, log10
from treadle._library.elementary.powers import cbrt, pow
from treadle._library.elementary.remainder import float_remainder
from treadle._library.elementary.trigonometric import cos, sin, tan
from treadle._library.primitives import abs, isinf, max, rint, sqrt, where
from treadle._library.ranges import shrinking
from treadle._types import Float

ERF_SLOPE = 2.0 / math.sqrt(math.pi)
LOG2_SLOPE, LOG10_SLOPE = math.log2(math.e), math.log10(math.e)


@builtin
def _times(tangent: Float, slope: Any) -> Float:
    """The slope is of the widened type, where float16's does not overflow on the way."""
    return type(tangent)(_widened(tangent) * slope)


@derivative(sin, "x")
def _(x: Float, result: Float, dx: Float) -> Float:
    return dx * cos(x)


@derivative(cos, "x")
def _(x: Float, result: Float, dx: Float) -> Float:
    return dx * -sin(x)


@derivative(tan, "x")
def _(x: Float, result: Float, dx: Float) -> Float:
    return _times(dx, _widened(result) * _widened(result) + 1.0)


@builtin
def _asin_slope(x: Float) -> Float:
    """Zero where the argument is clamped, and at the two ends, where it would be infinite."""
    clamped = abs(x) >= 1.0
    inside = where(clamped, 0.0, x)
    return where(clamped, 0.0, 1.0 / sqrt(1.0 - inside * inside))  # Fused, so it keeps its digits.


@derivative(asin, "x")
def _(x: Float, result: Float, dx: Float) -> Float:
    return _times(dx, _asin_slope(_widened(x)))


@derivative(acos, "x")
def _(x: Float, result: Float, dx: Float) -> Float:
    return _times(dx, -_asin_slope(_widened(x)))


@derivative(atan, "x")
def _(x: Float, result: Float, dx: Float) -> Float:
    return _times(dx, 1.0 / (_widened(x) * _widened(x) + 1.0))


@builtin
def _atan2_slopes(y: Float, x: Float) -> tuple[Float, Float]:
    """By `y` and by `x`, at any magnitude. Both are zero at the origin and at infinity."""
    size = max(abs(x), abs(y))
    scale = shrinking(size)
    flat = ((x == 0.0) & (y == 0.0)) | isinf(size)
    rise, run = where(flat, 0.0, y * scale), where(flat, 0.0, x * scale)
    inverse = 1.0 / where(flat, 1.0, rise * rise + run * run)
    return run * inverse * scale, -rise * inverse * scale


@derivative(atan2, "y")
def _(y: Float, x: Float, result: Float, dy: Float) -> Float:
    return _times(dy, _atan2_slopes(_widened(y), _widened(x))[0])


@derivative(atan2, "x")
def _(y: Float, x: Float, result: Float, dx: Float) -> Float:
    return _times(dx, _atan2_slopes(_widened(y), _widened(x))[1])


@derivative(exp, "x")
def _(x: Float, result: Float, dx: Float) -> Float:
    return dx * result


@derivative(expm1, "x")
def _(x: Float, result: Float, dx: Float) -> Float:
    return _times(dx, exp(_widened(x)))  # Not result + 1, which cancels for a negative `x`.


@derivative(sinh, "x")
def _(x: Float, result: Float, dx: Float) -> Float:
    return dx * cosh(x)


@derivative(cosh, "x")
def _(x: Float, result: Float, dx: Float) -> Float:
    return dx * sinh(x)


@derivative(tanh, "x")
def _(x: Float, result: Float, dx: Float) -> Float:
    # 1 - tanh^2 cancels in the tails, and 1 / cosh^2 overflows there.
    decay = exp(-2.0 * abs(_widened(x)))
    return _times(dx, 4.0 * decay / ((1.0 + decay) * (1.0 + decay)))


@builtin
def _over_root(x: Float, addend: Float) -> Float:
    """1 / sqrt(x^2 + addend), for an addend of 1 or -1, also where the square would overflow."""
    is_far = abs(x) > FAR
    near = where(is_far, 2.0, x)
    return 1.0 / where(is_far, abs(x), sqrt(near * near + addend))  # Fused, so it keeps its digits.


@derivative(asinh, "x")
def _(x: Float, result: Float, dx: Float) -> Float:
    return _times(dx, _over_root(_widened(x), 1.0))


@derivative(acosh, "x")
def _(x: Float, result: Float, dx: Float) -> Float:
    return _times(dx, _over_root(_widened(x), -1.0))


@derivative(atanh, "x")
def _(x: Float, result: Float, dx: Float) -> Float:
    return _times(dx, 1.0 / (1.0 - _widened(x) * _widened(x)))


@derivative(log, "x")
def _(x: Float, result: Float, dx: Float) -> Float:
    return dx / x


@derivative(log1p, "x")
def _(x: Float, result: Float, dx: Float) -> Float:
    return _times(dx, 1.0 / (1.0 + _widened(x)))


@derivative(log2, "x")
def _(x: Float, result: Float, dx: Float) -> Float:
    return _times(dx, LOG2_SLOPE / _widened(x))


@derivative(log10, "x")
def _(x: Float, result: Float, dx: Float) -> Float:
    return _times(dx, LOG10_SLOPE / _widened(x))


@derivative(pow, "x")
def _(x: Float, y: Float, result: Float, dx: Float) -> Float:
    base, exponent = _widened(x), _widened(y)
    # x^0 is flat even where 1 / x is not finite. Elsewhere the slope must still vary with `y`.
    flat = (exponent == 0.0) & (not abs(base) >= _constant(base, SMALLEST_NORMAL))
    return _times(dx, exponent * pow(where(flat, 1.0, base), exponent - 1.0))


@derivative(pow, "y")
def _(x: Float, y: Float, result: Float, dy: Float) -> Float:
    # A negative base allows only whole exponents, which like integers have no derivative.
    flat = (x <= 0.0) | (result == 0.0)
    return _times(dy, _widened(result) * log(where(flat, 1.0, _widened(x))))


@derivative(cbrt, "x")
def _(x: Float, result: Float, dx: Float) -> Float:
    return _times(dx, 1.0 / (3.0 * _widened(result) * _widened(result)))


@derivative(float_remainder, "a")
def _(a: Float, b: Float, result: Float, da: Float) -> Float:
    return da


@derivative(float_remainder, "b")
def _(a: Float, b: Float, result: Float, db: Float) -> Float:
    # Unlike trunc(a / b), this is the quotient that was taken when a / b rounds up to a whole one.
    return _times(db, rint((_widened(result) - _widened(a)) / _widened(b)))


@builtin
def _erf_slope(x: Float) -> Float:
    return ERF_SLOPE * exp(-x * x)


@derivative(erf, "x")
def _(x: Float, result: Float, dx: Float) -> Float:
    return _times(dx, _erf_slope(_widened(x)))


@derivative(erfc, "x")
def _(x: Float, result: Float, dx: Float) -> Float:
    return _times(dx, -_erf_slope(_widened(x)))


@builtin
def _erfinv_slope(result: Float) -> Float:
    return (1.0 / ERF_SLOPE) * exp(result * result)


@derivative(erfinv, "x")
def _(x: Float, result: Float, dx: Float) -> Float:
    return _times(dx, _erfinv_slope(_widened(result)))


@derivative(erfcinv, "x")
def _(x: Float, result: Float, dx: Float) -> Float:
    return _times(dx, -_erfinv_slope(_widened(result)))


@derivative(lgamma, "x")
def _(x: Float, result: Float, dx: Float) -> Float:
    return _times(dx, _polygamma(_widened(x), 0))


@derivative(_polygamma, "x")
def _(x: Float, order: Any, result: Float, dx: Float) -> Float:
    return dx * _polygamma(x, order + 1)
