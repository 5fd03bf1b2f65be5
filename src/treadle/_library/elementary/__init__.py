"""The elementary functions, written in the kernel language.

They need no libm and no tables in memory, so they vectorise, and give the same bits on every
target. docs/accuracy.md has their measured errors.

Their methods follow. What is done "rarely" is behind a branch, skipped when no lane needs it.

- `sin`, `cos`, `tan`: subtract quarter turns with π/2 in three parts, then a polynomial on [-π/4,
  π/4].
  Rarely: Payne–Hanek reduction, above 2¹⁸ in float32 and 2⁴⁰ in float64.
- `asin`, `acos`: an odd polynomial up to 1/2, the half-angle formula above.
- `atan`, `atan2`: one division, and an odd polynomial on [0, 1].
- `exp`, `sinh`, `cosh`, `tanh`: 2ⁿ exp(r); 2ⁿ is applied in two halves, so overflow and subnormals
  need no test.
- `expm1`: 2ⁿ (exp(r) - 1) + (2ⁿ - 1), in one fused multiply-add.
- `log1p`: `log` of the rounded 1 + x, corrected by what the rounding lost.
  Rarely: as `log`.
- `asinh`, `acosh`, `atanh`: `log1p` of an expression that does not cancel; log(2x) above 2⁶⁰.
  Rarely: as `log`.
- `hypot`: the root of the sum of squares.
  Rarely: scaling, where a square leaves the range.
- `lgamma`: a polynomial times factors for the zeros at 1 and 2; Stirling's series from 8.
  Rarely: negative arguments, in float64: the recurrence down to -32, and then reflection.
- `log`, `log2`, `log10`: the exponent, and a polynomial for a mantissa in [√½, √2).
  Rarely: zero, negative, subnormal and non-finite arguments.
- `pow`: exp(y log x), with the logarithm in float64 for float32, and in two float64 for float64.
  Rarely: as `log`; the sign for a negative `x`.
- `cbrt`: a polynomial guess, then one Newton step (two in float64).
  Rarely: as `log`.
- `erf`, `erfc`: an odd polynomial.
  Rarely: the tails, through `exp`: above 1 for `erf`, above 1/2 for `erfc`.
- `erfinv`, `erfcinv`: an odd polynomial, while erf is within ±3/4.
  Rarely: a guess and one third-order step.
- `%`: one division and one fused multiply-add.
  Rarely: long division, for quotients above 2²³ in float32 and 2⁵² in float64.

Every coefficient and constant comes from `tools/fit_coefficients.py`: weighted minimax fits by
Remez exchange, in mpmath. To change a polynomial, edit its entry in `FITS` and run the script,
which rewrites `coefficients.py`. With `--check` it only compares.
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
