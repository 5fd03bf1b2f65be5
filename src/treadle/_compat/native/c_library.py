"""The functions of <math.h> and the compilers' builtins that the kernel language lacks."""

from typing import Any

from treadle._frontend import builtin, derivative
from treadle._library.elementary import float_remainder, pow
from treadle._library.elementary.formats import _as_exponent, _bits, _from_bits
from treadle._library.primitives import bit_count, copysign, fma, isnan, max, min, sqrt, where
from treadle._types import Float, Int, float64, int32, uint64


@builtin
def _power_of_two(n: int32) -> float64:
    return _from_bits(_as_exponent(uint64(n + 1023)))


@builtin
def ldexp(x: Float, n: int32) -> Float:
    """The factors that can make a result subnormal come last, so that it is rounded once."""
    last = min(max(n, -1022), 1023)
    rest = min(max(n - last, -2044), 2046)
    middle = min(max(rest, -1022), 1023)
    scaled = float64(x) * _power_of_two(rest - middle) * _power_of_two(middle)
    return type(x)(scaled * _power_of_two(last))


@builtin
def nextafter(x: Float, y: Float) -> Float:
    is_growing = (x < y) == (x > 0.0)
    stepped = _from_bits(where(is_growing, _bits(x) + 1, _bits(x) - 1))
    least = copysign(_from_bits(type(_bits(x))(1)), y)
    return where(isnan(x) | isnan(y), x + y, where(x == y, y, where(x == 0.0, least, stepped)))


@derivative(nextafter, "x")
def _(x: Float, y: Float, result: Float, dx: Float) -> Float:
    return dx


@builtin
def exp2(x: Float) -> Float:
    return pow(type(x)(2.0), x)


@builtin
def fdim(x: Float, y: Float) -> Float:
    return where(x <= y, 0.0, x - y)


@builtin
def rsqrt(x: Float) -> Float:
    return 1.0 / sqrt(x)


@builtin
def signbit(x: Float) -> bool:
    return bool(copysign(type(x)(1.0), x) < 0.0)


@builtin
def popcount(x: Int) -> int32:
    return int32(bit_count(x))


@builtin
def parity(x: Int) -> int32:
    return popcount(x) & 1


@builtin
def ctz(x: Int) -> int32:
    """Zero has as many zeros as bits, at either end. LLVM knows both idioms."""
    return popcount(~x & (x - 1))


@builtin
def clz(x: Int) -> int32:
    for shift in (1, 2, 4, 8, 16):
        x = x | (x >> shift)
    if type(x) is uint64:
        x = x | (x >> 32)
    return popcount(~x)


@builtin
def ffs(x: Int) -> int32:
    return where(x == 0, 0, ctz(x) + 1)


ON_BITS: dict[str, Any] = {
    **{each.key: each for each in (popcount, parity, ctz, clz, ffs)},
    "popc": popcount,
}

# Each is one of these functions, or the name of a builtin.
ON_FLOATS: dict[str, Any] = {
    **{
        name: name
        for name in """acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc
        erfcinv erfinv exp expm1 floor hypot isfinite isinf isnan lgamma log log10 log1p log2 pow
        rint round sin sinh sqrt tan tanh trunc""".split()
    },
    "fabs": "abs",
    "fmax": "max",
    "fmin": "min",
    "nearbyint": "rint",
    "fmod": float_remainder,
    "exp2": exp2,
    "fdim": fdim,
    "fma": fma,
    "ldexp": ldexp,
    "scalbn": ldexp,
    "nextafter": nextafter,
    "rsqrt": rsqrt,
    "signbit": signbit,
}
