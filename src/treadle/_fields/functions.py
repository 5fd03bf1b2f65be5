"""NumPy's element-wise functions that field operators fuse, and how a kernel spells each."""

import math
from typing import Any, NamedTuple

import numpy as np


class Function(NamedTuple):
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
    "add": Function("{0} + {1}", "iuf"),
    "subtract": Function("{0} - {1}", "iuf"),
    "multiply": Function("{0} * {1}", "iuf"),
    "divide": Function("{0} / {1}", "f", 6),
    "reciprocal": Function("{type}(1) / {0}", "f", 6),
    "negative": Function("-{0}", "if"),
    "positive": Function("{0}", "iuf", 0),
    "square": Function("{0} * {0}", "iuf"),
    "sqrt": Function("sqrt({0})", "f", 6),
    "power": Function("pow({0}, {1})", "f", 40),
    "fmod": Function("mod({0}, {1})", "f", 20),
    "arctan2": Function("atan2({0}, {1})", "f", 30),
    "hypot": Function("hypot({0}, {1})", "f", 12),
    "copysign": Function("copysign({0}, {1})", "f"),
    "where": Function("where({0}, {1}, {2})", "biuf"),
    "fmin": Function("min({0}, {1})", "iuf"),
    "fmax": Function("max({0}, {1})", "iuf"),
    # A kernel's own ignore NaN.
    "minimum": Function("where({0} != {0} or {1} != {1}, {0} + {1}, min({0}, {1}))", "iuf", 4),
    "maximum": Function("where({0} != {0} or {1} != {1}, {0} + {1}, max({0}, {1}))", "iuf", 4),
    "logical_and": Function("{0} and {1}", "b"),
    "logical_or": Function("{0} or {1}", "b"),
    "logical_xor": Function("{0} != {1}", "b"),
    "logical_not": Function("not {0}", "b"),
    "bitwise_and": Function("{0} & {1}", "biu"),
    "bitwise_or": Function("{0} | {1}", "biu"),
    "bitwise_xor": Function("{0} ^ {1}", "biu"),
    "invert": Function("~{0}", "biu"),
    **{name: Function("abs({0})", "iuf") for name in ("abs", "absolute", "fabs")},
    **{name: Function(f"{name}({{0}})", "f") for name in ("floor", "ceil", "trunc", "rint")},
    **{name: Function(f"{name}({{0}})", "f", 20) for name in _ELEMENTARY.split()},
    **{f"arc{x}": Function(f"a{x}({{0}})", "f", 25) for x in _ELEMENTARY.split()[:6]},
    **{name: Function(f"{name}({{0}})", "f", 2, True) for name in ("isnan", "isinf", "isfinite")},
    **{name: Function(f"{{0}} {x} {{1}}", "iuf", 1, True) for name, x in _COMPARISONS.items()},
}


def neutral(reduction: str, dtype: Any) -> Any:
    if reduction == "sum":
        return 0
    if dtype.kind == "b":
        return reduction == "min"
    if dtype.kind in "iu":
        return dtype.type(np.iinfo(dtype).max if reduction == "min" else np.iinfo(dtype).min)
    return math.inf if reduction == "min" else -math.inf
