"""Arguments, oracles and an error measure for the elementary functions."""

import functools
import math
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import mpmath as mp
import numpy as np
import scipy.special

import treadle as wp
from treadle._library import elementary


@functools.cache
def _kernel(name, dtype, arity):
    function = getattr(elementary, name)
    column = wp.array(dtype=getattr(wp, dtype.name))

    def unary(x: column, out: column):
        i = wp.tid()
        out[i] = function(x[i])

    def binary(x: column, y: column, out: column):
        i = wp.tid()
        out[i] = function(x[i], y[i])

    return wp.kernel(unary if arity == 1 else binary)


def evaluate(name, *arguments):
    """The compiled function, applied to NumPy arrays of one float type."""
    out = np.empty_like(arguments[0])
    wp.launch(_kernel(name, out.dtype, len(arguments)), len(out), [*arguments, out])
    return out


def any_float(rng, dtype, count):
    """Every finite bit pattern is equally likely."""
    top = np.array(np.inf, dtype).view(f"u{np.dtype(dtype).itemsize}")
    return rng.integers(0, top, count, top.dtype).view(dtype) * _signs(rng, count).astype(dtype)


def _signs(rng, count):
    return rng.choice([-1.0, 1.0], count)


def _near_one(rng, dtype, count):
    return 1 + _signs(rng, count) * 2 ** -rng.uniform(1, np.finfo(dtype).nmant, count)


def _exponents(rng, dtype, count):
    """Arguments of exp from a little past underflow to a little past overflow."""
    info = np.finfo(dtype)
    return rng.uniform(math.log(info.smallest_subnormal) - 2, math.log(info.max) + 2, count)


@functools.cache
def nearest_to_quarter_turns(dtype):
    """For each exponent, the float closest to a multiple of pi/2, by continued fractions."""
    info = np.finfo(dtype)
    digits = info.nmant + 1
    with mp.workprec(1400):
        quarters = Fraction(int(mp.ldexp(2 / mp.pi, 1300)), 2**1300)
    angles = []
    for exponent in range(1 - digits, info.maxexp - digits + 1):
        top, bottom = (quarters * Fraction(2) ** exponent % 1).as_integer_ratio()
        best, following = 0, 1
        while following < 2**digits:
            best, following = following, best + bottom // top * following
            top, bottom = bottom % top, top
        angles.append(math.ldexp(best, exponent))
    return np.array(angles, dtype)


def _angles(rng, dtype, n):
    moderate = _signs(rng, n) * 2 ** rng.uniform(0, np.finfo(dtype).nmant, n)
    quarter_turns = np.rint(2 ** rng.uniform(0, np.finfo(dtype).nmant, n)) * (np.pi / 2)
    return [[any_float(rng, dtype, n), rng.uniform(-10, 10, n), moderate, quarter_turns]]


def _sines(rng, dtype, n):
    edges = _signs(rng, n) * (1 - abs(1 - _near_one(rng, dtype, n)))
    return [[rng.uniform(-1, 1, 2 * n), np.fmod(any_float(rng, dtype, n), 1), edges]]


def _reals(rng, dtype, n):
    wide = rng.uniform(-28, 28, n)
    return [[any_float(rng, dtype, n), rng.uniform(-1, 1, n), rng.uniform(-5, 5, n), wide]]


def _growth(rng, dtype, n):
    full = _exponents(rng, dtype, n)
    return [[any_float(rng, dtype, n), rng.uniform(-1, 1, n), rng.uniform(-5, 5, n), full]]


def _positives(rng, dtype, n):
    return [[abs(any_float(rng, dtype, n)), rng.uniform(0, 3, 2 * n), _near_one(rng, dtype, n)]]


def _complements(rng, dtype, n):
    tiny = np.exp(-abs(_exponents(rng, dtype, n)))
    return [[rng.uniform(0, 2, n), rng.uniform(0, 0.5, n), tiny, 2 * _near_one(rng, dtype, n) % 2]]


def _pairs(rng, dtype, n):
    return [[any_float(rng, dtype, n), rng.normal(0, 3, 3 * n)] for _ in range(2)]


def _powers(rng, dtype, n):
    bases = [abs(any_float(rng, dtype, n)), _near_one(rng, dtype, n), rng.uniform(0.6, 1.5, n)]
    exponents = [_exponents(rng, dtype, n) / np.log(base.astype(float)) for base in bases]
    return [[*bases, rng.uniform(-10, 10, n)], [*exponents, rng.integers(-30, 30, n)]]


def _above_minus_one(rng, dtype, n):
    small = _signs(rng, n) * 2 ** -rng.uniform(0, 60, n)
    edge = abs(1 - _near_one(rng, dtype, n // 2)) - 1
    return [[abs(any_float(rng, dtype, n)), rng.uniform(-1, 3, 3 * n // 2), small, edge]]


def _above_one(rng, dtype, n):
    edge = 1 + abs(1 - _near_one(rng, dtype, n))
    return [[1 + abs(any_float(rng, dtype, n)), rng.uniform(1, 4, 2 * n), edge]]


def _gamma_arguments(rng, dtype, n):
    zeros_and_poles = _near_one(rng, dtype, n) * rng.choice([1, 2, *range(-40, 0, 3)], n)
    everyday = [rng.uniform(0, 12, n), rng.uniform(-40, 40, n // 2), rng.uniform(-5, 1, n // 2)]
    return [[any_float(rng, dtype, n), *everyday, zeros_and_poles]]


def _exact_lgamma(x):
    return mp.inf if x <= 0 and mp.isint(x) else mp.loggamma(x).real


def _double_lgamma(x):
    """SciPy overflows on subnormal numbers, and gives -inf for -inf."""
    value = np.where(abs(x) < 1e-300, -np.log(abs(x)), scipy.special.gammaln(x))
    return np.where(np.isinf(x), np.inf, value)


def _exact_erfcinv(q):
    if q > 1:
        return -_exact_erfcinv(2 - q)
    if q > 0.5:
        return mp.erfinv(1 - q)
    if q == 0:
        return mp.inf
    # Two steps of Newton's method on log(erfc), from a start that is good to about 14 digits.
    y = mp.mpf(-scipy.special.ndtri_exp(float(mp.log(q / 2)))) / mp.sqrt(2)
    for _ in range(2):
        tail = mp.erfc(y)
        y += mp.log(tail / q) * tail * mp.exp(y * y) * mp.sqrt(mp.pi) / 2
    return y


def _saturating(function, limit):
    """Spares mpmath arguments far beyond where the rounded result stops changing."""
    return lambda x: function(mp.mpf(max(-limit, min(x, limit))))


class Oracle(NamedTuple):
    """`double` judges float32 and float16; `exact` takes mpmath numbers, and judges float64."""

    double: Callable
    exact: Callable
    sample: Callable


ORACLES = {
    "sin": Oracle(np.sin, mp.sin, _angles),
    "cos": Oracle(np.cos, mp.cos, _angles),
    "tan": Oracle(np.tan, mp.tan, _angles),
    "asin": Oracle(lambda x: np.arcsin(np.clip(x, -1, 1)), mp.asin, _sines),
    "acos": Oracle(lambda x: np.arccos(np.clip(x, -1, 1)), mp.acos, _sines),
    "atan": Oracle(np.arctan, mp.atan, _reals),
    "atan2": Oracle(np.arctan2, mp.atan2, _pairs),
    "sinh": Oracle(np.sinh, _saturating(mp.sinh, 800), _growth),
    "cosh": Oracle(np.cosh, _saturating(mp.cosh, 800), _growth),
    "tanh": Oracle(np.tanh, _saturating(mp.tanh, 800), _reals),
    "exp": Oracle(np.exp, _saturating(mp.exp, 800), _growth),
    "expm1": Oracle(np.expm1, _saturating(mp.expm1, 800), _growth),
    "asinh": Oracle(np.arcsinh, mp.asinh, _reals),
    "acosh": Oracle(np.arccosh, mp.acosh, _above_one),
    "atanh": Oracle(np.arctanh, mp.atanh, _sines),
    "log": Oracle(np.log, mp.log, _positives),
    "log1p": Oracle(np.log1p, mp.log1p, _above_minus_one),
    "log2": Oracle(np.log2, lambda x: mp.log(x, 2), _positives),
    "log10": Oracle(np.log10, mp.log10, _positives),
    "pow": Oracle(np.power, mp.power, _powers),
    "cbrt": Oracle(np.cbrt, lambda x: mp.sign(x) * mp.cbrt(abs(x)), _reals),
    "hypot": Oracle(np.hypot, mp.hypot, _pairs),
    "lgamma": Oracle(_double_lgamma, _exact_lgamma, _gamma_arguments),
    "erf": Oracle(scipy.special.erf, _saturating(mp.erf, 30), _reals),
    "erfc": Oracle(scipy.special.erfc, _saturating(mp.erfc, 30), _reals),
    # SciPy gives these two the wrong sign of zero.
    "erfinv": Oracle(lambda x: np.copysign(scipy.special.erfinv(x), x), mp.erfinv, _sines),
    "erfcinv": Oracle(lambda x: scipy.special.erfcinv(x) + 0.0, _exact_erfcinv, _complements),
}
BINARY = ("atan2", "hypot", "pow")


def sample(name, dtype, count, seed=0):
    """About `count` arguments, from the function's everyday range and from its hard corners."""
    with np.errstate(all="ignore"):
        columns = ORACLES[name].sample(np.random.default_rng(seed), dtype, count // 4)
        return [np.concatenate(parts).astype(dtype) for parts in columns]


def _true_values(name, arguments):
    """Each as a float64, and how many float64 ULP the true value is above that."""
    oracle = ORACLES[name]
    if arguments[0].dtype != np.float64:
        return oracle.double(*(column.astype(float) for column in arguments)), 0.0
    with mp.workprec(100):
        values = [oracle.exact(*map(mp.mpf, row)) for row in zip(*arguments, strict=True)]
        nearest = [float(value) for value in values]
        excess = [float((v - n) / math.ulp(n)) for v, n in zip(values, nearest, strict=True)]
    return np.array(nearest), np.array(excess)


def ulp_errors(name, *arguments):
    """Errors in units of the float spacing at the true value; a wrong NaN or overflow is inf."""
    got = evaluate(name, *arguments)
    info = np.finfo(got.dtype)
    with np.errstate(all="ignore"):
        true, excess = _true_values(name, arguments)
        _, exponent = np.frexp(np.maximum(abs(true), float(info.smallest_normal)))
        errors = abs((got - true) / np.ldexp(1.0, exponent - 1 - info.nmant) - excess)
        if name == "lgamma" and got.dtype == np.float64:
            # Near its zeros below -2, the error is stated in ULP of 1/2.
            errors = np.where(arguments[0] < -2, np.ldexp(errors, np.minimum(exponent, 0)), errors)
        rounded = true.astype(got.dtype)
    special = ~np.isfinite(rounded) | ~np.isfinite(got)
    agree = (got == rounded) | (np.isnan(got) & np.isnan(rounded))
    return np.where(special, np.where(agree, 0.0, np.inf), errors)
