"""The language's arithmetic, where it is not NumPy's."""

import math
import operator
from fractions import Fraction

import numpy as np

from fuzz.plain_python.memory import Struct, value_in
from support.exact import rounded


def convert(dtype, x):
    if dtype.kind not in "iu":
        return np.array(x).astype(dtype)[()]
    info = np.iinfo(dtype)
    if isinstance(x, np.floating):
        return dtype.type(0 if x != x else int(max(info.min, min(info.max, float(x)))))
    return dtype.type((int(x) - info.min) % 2**info.bits + info.min)


class Constructor:
    def __init__(self, type):
        self.type = type

    def __call__(self, *parts, **named):
        _, dtype, shape = self.type
        if dtype.names:
            given = dict(zip(dtype.names, parts, strict=False))
            return Struct(**vars(value_in(np.zeros((), dtype))) | given | named)
        if shape:
            return np.broadcast_to(np.array(parts, dtype), shape)
        return convert(dtype, *parts)


def operate(name, a, b):
    """Division and shifts, by the names of their syntax nodes."""
    if a.dtype.kind == "f":
        return a / b
    x, y, bits = int(a), int(b), 8 * a.itemsize
    if name in ("LShift", "RShift"):
        return convert(a.dtype, x << y % bits if name == "LShift" else x >> y % bits)
    quotient = abs(x) // abs(y) * (-1 if (x < 0) != (y < 0) else 1)
    return convert(a.dtype, {"Div": quotient, "FloorDiv": x // y, "Mod": x - quotient * y}[name])


def multiply_add(a, b, c):
    """Rounded once."""
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    exact = Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c))
    return rounded(exact, a.dtype) if exact else a * b + c


def _extreme(choose):
    """NaN is ignored, and -0.0 is below 0.0."""

    def extreme(*pair):
        numbers = [x for x in pair if x == x] or pair
        return choose(numbers, key=lambda x: (x, math.copysign(1, x)))

    return extreme


def least(a, b):
    return a if a < b or b != b else type(a)(b)


def greatest(a, b):
    return a if a > b or b != b else type(a)(b)


BUILTINS = {
    **{name: getattr(np, name) for name in "abs ceil floor inf nan rint sqrt trunc".split()},
    "cw_mul": np.multiply,
    "min": least,
    "max": greatest,
    "clamp": lambda x, low, high: least(greatest(x, low), high),
    "where": lambda test, a, b: a if test else b,
}

ATOMICS = {
    "add": operator.add,
    "sub": operator.sub,
    "min": _extreme(min),
    "max": _extreme(max),
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "exch": lambda old, x: x,
    "cas": lambda old, expected, x: x if old == expected else old,
}
