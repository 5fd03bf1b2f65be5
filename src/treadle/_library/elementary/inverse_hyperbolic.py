"""asinh, acosh and atanh, each as log(1 + t), where t keeps its digits near the function's zero."""

import math

from treadle._frontend import builtin
from treadle._library.elementary.formats import _widened
from treadle._library.elementary.logarithms import _log1p_and_octaves, log1p
from treadle._library.primitives import abs, copysign, fma, sqrt, where
from treadle._types import Float

# Beyond this, asinh and acosh are log(2 x) to the last bit. Its square still fits in a float32.
FAR = 2.0**60


@builtin
def _log1p_unless_far(t: Float, x: Float) -> Float:
    return _log1p_and_octaves(where(x > FAR, x, t), type(x)(x > FAR))


@builtin
def asinh(x: Float) -> Float:
    """The inverse of sinh."""
    size = abs(_widened(x))
    t = fma(size, size / (1.0 + sqrt(fma(size, size, 1.0))), size)
    return type(x)(copysign(_log1p_unless_far(t, size), _widened(x)))


@builtin
def acosh(x: Float) -> Float:
    """The inverse of cosh: NaN below 1."""
    wide = _widened(x)
    excess = where(wide < 1.0, math.nan, wide - 1.0)
    return type(x)(_log1p_unless_far(excess + sqrt(fma(excess, excess, excess + excess)), wide))


@builtin
def atanh(x: Float) -> Float:
    """The inverse of tanh: infinite at -1 and 1, NaN beyond them."""
    size = abs(_widened(x))
    t = fma(size + size, size / (1.0 - size), size + size)
    return type(x)(copysign(0.5 * log1p(where(size > 1.0, math.nan, t)), _widened(x)))
