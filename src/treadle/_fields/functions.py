"""NumPy's element-wise functions that field operators fuse, and how a kernel spells each."""

import math
from typing import Any, NamedTuple

import numpy as np


class Spelling(NamedTuple):
    """In `text`, `{0}` and `{1}` are operands, and `{type}` is theirs."""

    text: str
    kinds: str  # Of the types for which the kernel language means what NumPy does.
    cost: int = 1  # Roughly, in SIMD instructions.
    compares: bool = False


_ELEMENTARY = "sin cos tan sinh cosh tanh exp expm1 log log2 log10 log1p cbrt"
_COMPARISONS = {
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "equal": "==",
    "not_equal": "!=",
}

FUNCTIONS = {
    "add": Spelling("{0} + {1}", "iuf"),
    "subtract": Spelling("{0} - {1}", "iuf"),
    "multiply": Spelling("{0} * {1}", "iuf"),
    "divide": Spelling("{0} / {1}", "f", 6),
    "reciprocal": Spelling("{type}(1) / {0}", "f", 6),
    "negative": Spelling("-{0}", "if"),
    "positive": Spelling("{0}", "iuf", 0),
    "square": Spelling("{0} * {0}", "iuf"),
    "sqrt": Spelling("sqrt({0})", "f", 6),
    "power": Spelling("pow({0}, {1})", "f", 40),
    "fmod": Spelling("mod({0}, {1})", "f", 20),
    "arctan2": Spelling("atan2({0}, {1})", "f", 30),
    "hypot": Spelling("hypot({0}, {1})", "f", 12),
    "copysign": Spelling("copysign({0}, {1})", "f"),
    "where": Spelling("where({0}, {1}, {2})", "biuf"),
    "fmin": Spelling("min({0}, {1})", "iuf"),
    "fmax": Spelling("max({0}, {1})", "iuf"),
    # A kernel's own ignore NaN.
    "minimum": Spelling("where({0} != {0} or {1} != {1}, {0} + {1}, min({0}, {1}))", "iuf", 4),
    "maximum": Spelling("where({0} != {0} or {1} != {1}, {0} + {1}, max({0}, {1}))", "iuf", 4),
    "logical_and": Spelling("{0} and {1}", "b"),
    "logical_or": Spelling("{0} or {1}", "b"),
    "logical_xor": Spelling("{0} != {1}", "b"),
    "logical_not": Spelling("not {0}", "b"),
    "bitwise_and": Spelling("{0} & {1}", "biu"),
    "bitwise_or": Spelling("{0} | {1}", "biu"),
    "bitwise_xor": Spelling("{0} ^ {1}", "biu"),
    "invert": Spelling("~{0}", "biu"),
    **{name: Spelling("abs({0})", "iuf") for name in ("abs", "absolute", "fabs")},
    **{name: Spelling(f"{name}({{0}})", "f") for name in ("floor", "ceil", "trunc", "rint")},
    **{name: Spelling(f"{name}({{0}})", "f", 20) for name in _ELEMENTARY.split()},
    **{f"arc{x}": Spelling(f"a{x}({{0}})", "f", 25) for x in _ELEMENTARY.split()[:6]},
    **{name: Spelling(f"{name}({{0}})", "f", 2, True) for name in ("isnan", "isinf", "isfinite")},
    **{name: Spelling(f"{{0}} {x} {{1}}", "iuf", 1, True) for name, x in _COMPARISONS.items()},
}


def neutral(reduction: str, dtype: Any) -> Any:
    if reduction == "sum":
        return 0
    if dtype.kind == "b":
        return reduction == "min"
    if dtype.kind in "iu":
        return dtype.type(np.iinfo(dtype).max if reduction == "min" else np.iinfo(dtype).min)
    return math.inf if reduction == "min" else -math.inf
