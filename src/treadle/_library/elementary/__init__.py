"""The elementary functions, written in the kernel language.

They need no libm and no tables in memory, so they vectorise, and give the same bits on every
target. docs/accuracy.md has their methods and measured errors.
"""

from treadle._library.elementary import derivatives  # noqa: F401  (attaches the rules)
from treadle._library.elementary.error_functions import erf, erfc, erfcinv, erfinv
from treadle._library.elementary.exponential import cosh, exp, expm1, sinh, tanh
from treadle._library.elementary.gamma import lgamma
from treadle._library.elementary.hypotenuse import hypot
from treadle._library.elementary.inverse_hyperbolic import acosh, asinh, atanh
from treadle._library.elementary.inverse_trigonometric import acos, asin, atan, atan2
from treadle._library.elementary.logarithms import log, log1p, log2, log10
from treadle._library.elementary.powers import cbrt, pow
from treadle._library.elementary.remainder import float_remainder
from treadle._library.elementary.trigonometric import cos, sin, tan

__all__ = [
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "cbrt",
    "cos",
    "cosh",
    "erf",
    "erfc",
    "erfcinv",
    "erfinv",
    "exp",
    "expm1",
    "hypot",
    "lgamma",
    "float_remainder",
    "log",
    "log1p",
    "log2",
    "log10",
    "pow",
    "sin",
    "sinh",
    "tan",
    "tanh",
]
