"""Sums of floats without error, worked out on Python's integers."""

import math
from fractions import Fraction

import numpy as np


def rounded(exact, dtype):
    """The float nearest to a `Fraction` other than zero; a tie goes to the even one."""
    info, size = np.finfo(dtype), abs(exact)
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent -= size < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    size = round(size / unit) * unit
    nearest = math.inf if size >= 2**info.maxexp else float(size)
    return info.dtype.type(-nearest if exact < 0 else nearest)


def exact_sum(terms, dtype):
    terms, scalar = [float(term) for term in terms], np.dtype(dtype).type
    if unbounded := [term for term in terms if not math.isfinite(term)]:
        return scalar(sum(unbounded))
    # One common denominator, because adding fractions one by one is slow.
    ratios = map(float.as_integer_ratio, terms)
    if total := sum(top << (1075 - bottom.bit_length()) for top, bottom in ratios):
        return rounded(Fraction(total, 2**1074), dtype)
    return scalar(-0.0 if all(math.copysign(1, term) < 0 for term in terms) else 0.0)
