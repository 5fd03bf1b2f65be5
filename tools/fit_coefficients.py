"""Fits the polynomials of the elementary functions, and writes their coefficient module.

    python tools/fit_coefficients.py            # rewrites the module
    python tools/fit_coefficients.py --check    # fails if the module is out of date

Each polynomial is a weighted minimax fit, found by Remez exchange on a Chebyshev grid. Where
the variable is positive, the first few coefficients are rounded one at a time, and the rest are
fitted again after each, so that they make up for the rounding.
"""

import argparse
import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import mpmath as mp
import numpy as np

MODULE = Path(__file__).parents[1] / "src/treadle/_library/elementary/coefficients.py"
PRECISIONS = (24, 53)
GRID_POINTS = 400
REFITS = 4

# A float32 times a chunk is exact in one float64; a float64 times a chunk, in two.
CHUNK_BITS = (28, 48)

# The largest exponent, and the bits of a quarter turn that the reduction keeps.
REDUCTION_BITS = (128 + 60, 1024 + 120)

mp.mp.prec = 256

Real = mp.mpf
Interval = tuple[Real, Real]


class Fit(NamedTuple):
    """`sample(v)` gives the ideal P(v), and the error in the result per unit of error in P."""

    name: str
    formula: str
    sample: Callable[[Real], tuple[Real, Real]]
    intervals: tuple[Interval, Interval]
    lengths: tuple[int, int]


class Point(NamedTuple):
    at: Real
    ideal: Real
    weight: Real


def rounded(value: Real, precision: int, rounding: str = "n") -> Real:
    return mp.fadd(value, 0, prec=precision, rounding=rounding)


def errors_of(coefficients: Sequence[Real], points: Sequence[Point]) -> list[Real]:
    errors = []
    for point in points:
        value = Real(0)
        for coefficient in reversed(coefficients):
            value = value * point.at + coefficient
        errors.append((point.ideal - value) * point.weight)
    return errors


def alternating_peaks(errors: Sequence[Real], level: Real, count: int) -> list[int]:
    """`count` places where the error peaks with alternating signs, the highest among them."""
    floor = level * (1 - Real(2) ** -64)  # No lower, or the exchange can cycle.
    high = [index for index, error in enumerate(errors) if abs(error) >= floor]
    runs = itertools.groupby(high, key=lambda index: errors[index] > 0)
    peaks = [max(run, key=lambda index: abs(errors[index])) for _, run in runs]
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def remez(points: Sequence[Point], length: int) -> list[Real]:
    """The polynomial with `length` coefficients whose largest weighted error is least."""
    reference = [(2 * k + 1) * len(points) // (2 * length + 2) for k in range(length + 1)]
    for _ in range(100):
        chosen = [points[index] for index in reference]
        rows = [
            [point.at**power for power in range(length)] + [(-1) ** k / point.weight]
            for k, point in enumerate(chosen)
        ]
        *coefficients, level = mp.lu_solve(rows, [point.ideal for point in chosen])
        errors = errors_of(coefficients, points)
        if max(map(abs, errors)) <= 1.001 * abs(level):
            return coefficients
        reference = alternating_peaks(errors, abs(level), length + 1)
    raise ArithmeticError("the Remez exchange did not converge")


def fitted(fit: Fit, width: int) -> tuple[list[Real], Real]:
    """The rounded coefficients for PRECISIONS[width], and their largest weighted error."""
    low, high = map(Real, fit.intervals[width])
    angles = ((k + Real(0.5)) / GRID_POINTS for k in range(GRID_POINTS))
    grid = [(low + high) / 2 - (high - low) / 2 * mp.cospi(angle) for angle in angles]
    points = [Point(at, *fit.sample(at)) for at in grid]
    length, precision = fit.lengths[width], PRECISIONS[width]
    # The exchange cannot work with powers that all vanish at a zero inside the interval.
    refits = 0 if low < 0 < high else min(REFITS, length - 1)
    coefficients, rest = [], points
    for done in range(refits):
        first = rounded(remez(rest, length - done)[0], precision)
        coefficients.append(first)
        rest = [Point(at, (ideal - first) / at, weight * at) for at, ideal, weight in rest]
    coefficients += [rounded(value, precision) for value in remez(rest, length - refits)]
    return coefficients, max(map(abs, errors_of(coefficients, points)))


def odd_series(function: Callable[[Real], Real]) -> Callable[[Real], tuple[Real, Real]]:
    """For f(x) = x + x^3 P(x^2)."""

    def sample(square: Real) -> tuple[Real, Real]:
        x = mp.sqrt(square)
        value = function(x)
        return (value - x) / x**3, x**3 / value

    return sample


def even_series(function: Callable[[Real], Real]) -> Callable[[Real], tuple[Real, Real]]:
    """For f(x) = 1 + x^2 P(x^2)."""

    def sample(square: Real) -> tuple[Real, Real]:
        value = function(mp.sqrt(square))
        return (value - 1) / square, square / value

    return sample


def near_identity(function: Callable[[Real], Real]) -> Callable[[Real], tuple[Real, Real]]:
    """For f(x) = x + x P(x^2)."""

    def sample(square: Real) -> tuple[Real, Real]:
        x = mp.sqrt(square)
        value = function(x)
        return value / x - 1, x / value

    return sample


def relative(function: Callable[[Real], Real]) -> Callable[[Real], tuple[Real, Real]]:
    """For f(x) = P(x)."""
    return lambda x: (function(x), 1 / function(x))


def expm1(r: Real) -> tuple[Real, Real]:
    return (mp.expm1(r) - r) / r**2, abs(r**2 / mp.expm1(r))


def exp2(r: Real) -> tuple[Real, Real]:
    return (2**r - 1) / r, abs(r) / 2**r


def log1p(f: Real) -> tuple[Real, Real]:
    return (mp.log1p(f) - f) / f**2, abs(f**2 / mp.log1p(f))


def log_of_ratio(square: Real) -> tuple[Real, Real]:
    s = mp.sqrt(square)
    value = 2 * mp.atanh(s)
    return (value - 2 * s) / s**3, s**3 / value


def precise_log_of_ratio(square: Real) -> tuple[Real, Real]:
    ideal, weight = log_of_ratio(square)
    return (ideal - Real(2) / 3) / square, weight * square


def log2_of_ratio(square: Real) -> Real:
    s = mp.sqrt(square)
    return 2 * mp.atanh(s) / (s * mp.ln2)


def log_erfc(excess: Real) -> tuple[Real, Real]:
    # The floor on the weight keeps the fit near the function where it hardly matters.
    tail = mp.erfc(1 + excess)
    return mp.log(tail), tail / (1 - tail) + Real(2) ** -48


def scaled_erfc(t: Real) -> tuple[Real, Real]:
    x = ERFC_PIVOT * (1 + t) / (1 - t)
    value = (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)
    return value - 1, 1 / value


def inverse_erfc(v: Real) -> tuple[Real, Real]:
    w = v**-2
    y = mp.findroot(lambda y: mp.log(mp.erfc(y)) + w * w, (w, w - 0.1))
    return y / w, w / y


def lgamma_between_zeros(s: Real) -> Real:
    x = 2 * (1 + s) / (1 - s)
    return mp.loggamma(x) / ((x - 1) * s)


def stirling(inverse: Real) -> tuple[Real, Real]:
    # The floor on the weight keeps the fit near the function where it hardly matters.
    x = 1 / inverse
    value = mp.loggamma(x)
    return value - (x - 0.5) * (mp.log(x) - 1), 1 / value + Real(2) ** -8


def both(low: Real, high: Real) -> tuple[Interval, Interval]:
    return (low, high), (low, high)


def erfc_variable(x: float) -> Real:
    return (Real(x) - ERFC_PIVOT) / (x + ERFC_PIVOT)


ERFC_PIVOT = 3
# The count of quarter turns comes from a rounded 2/pi, so the remainder can pass pi/4 a little.
OCTANT = both(0, (1.015 * mp.pi / 4) ** 2)
HALF_OCTAVE = both(-1.0001 * mp.ln2 / 2, 1.0001 * mp.ln2 / 2)
MANTISSA_LESS_ONE = both(mp.sqrt(0.5) - 1, mp.sqrt(2) - 1)
RATIO_SQUARED = both(0, ((mp.sqrt(2) - 1) / (mp.sqrt(2) + 1)) ** 2)
LOG_OF_RATIO = "log((1 + s) / (1 - s))"

# A length of zero means that the format has no use for the polynomial.
FITS = (
    Fit("SIN", "sin(r) = r + r^3 P(r^2)", odd_series(mp.sin), OCTANT, (3, 6)),
    Fit("COS", "cos(r) = 1 + r^2 P(r^2)", even_series(mp.cos), OCTANT, (4, 7)),
    Fit("COT", "r cot(r) = 1 + r^2 P(r^2)", even_series(lambda r: r * mp.cot(r)), OCTANT, (4, 9)),
    Fit("ASIN", "asin(x) = x + x^3 P(x^2)", odd_series(mp.asin), both(0, 0.25), (5, 12)),
    Fit("ATAN", "atan(x) = x + x^3 P(x^2)", odd_series(mp.atan), both(0, 1), (8, 20)),
    Fit("SINH", "sinh(x) = x + x^3 P(x^2)", odd_series(mp.sinh), both(0, 1), (4, 7)),
    Fit("EXPM1", "exp(r) - 1 = r + r^2 P(r)", expm1, HALF_OCTAVE, (5, 10)),
    Fit("LOG1P", "log(1 + f) = f + f^2 P(f)", log1p, MANTISSA_LESS_ONE, (8, 0)),
    Fit("LOG_RATIO", f"{LOG_OF_RATIO} = 2 s + s^3 P(s^2)", log_of_ratio, RATIO_SQUARED, (0, 7)),
    Fit(
        "PRECISE_LOG_RATIO",
        f"{LOG_OF_RATIO} = 2 s + 2/3 s^3 + s^5 P(s^2)",
        precise_log_of_ratio,
        RATIO_SQUARED,
        (0, 8),
    ),
    Fit(
        "SHORT_LOG2_RATIO",
        "log2((1 + s) / (1 - s)) = s P(s^2), for float32 results",
        relative(log2_of_ratio),
        RATIO_SQUARED,
        (0, 5),
    ),
    Fit("SHORT_EXP2", "2^r = 1 + r P(r), for float32 results", exp2, both(-0.5, 0.5), (0, 6)),
    Fit(
        "CBRT_GUESS",
        "cbrt(1 + f) = P(f)",
        relative(lambda f: mp.cbrt(1 + f)),
        MANTISSA_LESS_ONE,
        (5, 5),
    ),
    Fit("ERF", "erf(x) = x + x P(x^2)", near_identity(mp.erf), both(0, 1), (7, 12)),
    Fit("LOG_ERFC", "erf(x) = 1 - exp(P(x - 1))", log_erfc, ((0, 3), (0, 5)), (7, 17)),
    Fit(
        "SCALED_ERFC",
        "(1 + 2 x) exp(x^2) erfc(x) = 1 + P((x - ERFC_PIVOT) / (x + ERFC_PIVOT))",
        scaled_erfc,
        ((erfc_variable(0.5), erfc_variable(10.1)), (erfc_variable(0.5), erfc_variable(27.3))),
        (10, 22),
    ),
    Fit("ERFINV", "erfinv(x) = x + x P(x^2)", near_identity(mp.erfinv), both(0, 0.5625), (10, 22)),
    Fit(
        "ERFCINV_GUESS",
        "erfcinv(exp(-w^2)) = w P(1 / sqrt(w))",
        inverse_erfc,
        ((0.313, 0.922), (0.191, 0.922)),
        (6, 11),
    ),
    Fit(
        "LGAMMA",
        "lgamma(x) = (x - 1) s P(s), where s = (x - 2) / (x + 2)",
        relative(lgamma_between_zeros),
        both(-0.6, 0.6),
        (13, 31),
    ),
    Fit(
        "STIRLING",
        "lgamma(x) = (x - 1/2) (log(x) - 1) + P(1 / x)",
        stirling,
        both(0, 0.125),
        (4, 9),
    ),
)

CONSTANTS = {
    "TWO_OVER_PI": 2 / mp.pi,
    "LN2": +mp.ln2,
    "LOG2_E": 1 / mp.ln2,
    "LOG10_E": 1 / mp.ln10,
    "CBRT_TWO": mp.cbrt(2),
    "CBRT_HALF": mp.cbrt(0.5),
    "HALF_SQRT_PI": mp.sqrt(mp.pi) / 2,
    "ERFC_PIVOT": Real(ERFC_PIVOT),
}

SUMS = {
    "HALF_PI": (mp.pi / 2, 3),
    "LN2": (+mp.ln2, 2),
    "LOG10_2": (mp.log10(2), 2),
    "TWO_THIRDS": (Real(2) / 3, 2),
}


def parts_of(value: Real, count: int, precision: int) -> list[Real]:
    """Positive floats that sum to the value: times zero or infinity, they agree in sign."""
    parts: list[Real] = []
    for remaining in reversed(range(count)):
        parts.append(rounded(value - sum(parts), precision, "d" if remaining else "n"))
    return parts


def chunks_of_two_over_pi(bits: int, chunk_bits: int) -> list[Real]:
    count = -(-bits // chunk_bits)
    with mp.workprec(count * chunk_bits + 64):
        digits = int(mp.ldexp(2 / mp.pi, count * chunk_bits))
    return [Real((digits >> chunk_bits * k) % 2**chunk_bits) for k in reversed(range(count))]


def literal(value: Real, precision: int) -> str:
    """The shortest text that gives this float."""
    return repr(float(str(np.float32(float(value)))) if precision == 24 else float(value))


def table(name: str, rows: Sequence[Sequence[Real]], precisions: Sequence[int]) -> Iterator[str]:
    yield f"{name} = ("
    for row, precision in zip(rows, precisions, strict=True):
        line = "   "
        for word in f"({', '.join(literal(value, precision) for value in row)}),".split():
            if len(line) + len(word) >= 100:
                yield line
                line = "    "
            line += f" {word}"
        yield line
    yield ")"


def module_lines() -> Iterator[str]:
    yield '"""Written by tools/fit_coefficients.py: change that, not this.'
    yield ""
    yield "Each name is a pair, for float32 and float64. Polynomials start at the constant term."
    yield '"""'
    yield ""
    yield "# fmt: off"
    for name, value in CONSTANTS.items():
        yield f"{name} = ({', '.join(literal(rounded(value, p), p) for p in PRECISIONS)})"
    for name, (value, count) in SUMS.items():
        yield ""
        parts = [parts_of(value, count, precision) for precision in PRECISIONS]
        for index, pair in enumerate(zip(*parts, strict=True)):
            suffix = ("HEAD", "TAIL", "REST")[index]
            yield f"{name}_{suffix} = ({', '.join(map(literal, pair, PRECISIONS))})"
    yield ""
    yield "# The binary digits of 2/pi, as whole float64 numbers of CHUNK_BITS bits each."
    yield f"CHUNK_BITS = {CHUNK_BITS}"
    chunks = list(map(chunks_of_two_over_pi, REDUCTION_BITS, CHUNK_BITS))
    yield from table("TWO_OVER_PI_CHUNKS", chunks, (53, 53))
    for fit in FITS:
        results = [fitted(fit, width) if fit.lengths[width] else ([], 0) for width in (0, 1)]
        errors = " and ".join(f"{float(error):.1e}" for row, error in results if row)
        yield ""
        yield f"# {fit.formula}"
        yield f"# Relative error: {errors}"
        yield from table(fit.name, [row for row, _ in results], PRECISIONS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--check", action="store_true", help="compare, and write nothing")
    check = parser.parse_args().check
    text = "\n".join(module_lines()) + "\n"
    if not check:
        MODULE.write_text(text)
    elif MODULE.read_text() != text:
        sys.exit(f"{MODULE.name} is out of date: run tools/fit_coefficients.py")


if __name__ == "__main__":
    main()
