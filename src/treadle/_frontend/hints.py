"""What to write instead, for habits that come from NumPy, JAX and other kernel languages."""

import types
from typing import Any

from treadle._frontend.prelude import Prelude
from treadle._frontend.values import (
    OUTSIDE_ARRAYS,
    Operand,
    Typed,
    default_type,
    is_array,
    is_composite,
    is_scalar,
    machine_type,
)
from treadle._types import Matrix, Vector, float32, type_name
from treadle._types.factories import scalar_vector_or_matrix

_LIBRARIES = {"jax", "numpy", "random", "scipy", "taichi", "torch"}

# Other libraries' names for builtins. Those that are spelt as here need no entry.
_SYNONYMS = {
    "abs": "absolute fabs",
    "acos": "arccos",
    "asin": "arcsin",
    "atan": "arctan",
    "atan2": "arctan2",
    "clamp": "clip",
    "degrees": "rad2deg",
    "determinant": "det",
    "get_diag": "diagonal",
    "inverse": "inv",
    "length": "magnitude norm",
    "length_sq": "norm_sqr",
    "lerp": "mix",
    "max": "amax fmax maximum",
    "min": "amin fmin minimum",
    "normalize": "normalized",
    "outer": "outer_product",
    "pow": "power",
    "radians": "deg2rad",
    "randf": "rand random uniform",
    "randi": "randint",
    "randn": "gauss normal",
    "transpose": "T mT",
}
_BUILTIN_FOR = {other: ours for ours, others in _SYNONYMS.items() for other in others.split()}

_LOOPS = "nest `range` loops, or launch over several axes and write `i, j = wp.tid()`"
_VALUES = "make a vector or matrix, as in `wp.vec2(x, y)`"
_ADVICE = {
    "array": _VALUES,
    "asarray": _VALUES,
    "astype": "convert by calling a type, as in `float(i)` or `wp.vec2i(v)`",
    "eye": "use `wp.identity(...)`",
    "grouped": _LOOPS,
    "ndindex": _LOOPS,
    "ndrange": _LOOPS,
    "sum": "add the terms in a loop",
    "zeros": "`wp.vec3()` and the like are zero, and `wp.zeros(...)` makes a local array",
}

ONE_AT_A_TIME = "a kernel works on elements, not on whole arrays; index it, as in `a[wp.tid()]`"


def counterpart(name: str, prelude: Prelude, of_tile: bool = False) -> str | None:
    """For a function or a method that another library has."""
    ours = _BUILTIN_FOR.get(name, name)
    if of_tile:
        ours = f"tile_{ours}"
    return f"use `wp.{ours}(...)`" if callable(prelude.names.get(ours)) else _ADVICE.get(name)


def for_python_function(function: Any, prelude: Prelude) -> str:
    library = str(getattr(function, "__module__", "")).partition(".")[0]
    if isinstance(function, types.FunctionType) and library not in _LIBRARIES:
        return "decorate it with `@wp.func`, or call it inside `wp.static(...)`"
    instead = counterpart(function.__name__, prelude) or "write it as a `@wp.func`"
    return f"{instead}; only `wp.static(...)` can call Python, on constants"


def for_outside_array(message: str) -> str | None:
    """Such an array is refused in many places, and this is the remedy in all of them."""
    if any(name in message for name in OUTSIDE_ARRAYS):
        return "pass it as an argument; globals can be Python numbers, tuples and `wp` vectors"
    return None


def for_index(index: Operand) -> str | None:
    if is_composite(index, Vector):
        each = "v[{}]" if machine_type(index.type).is_integer else "int(v[{}])"
        indices = ", ".join(map(each.format, range(min(index.type._length_, 4))))
        return f"give each component as an index, as in `a[{indices}]`"
    return "convert it with `int(...)`" if is_scalar(index) else None


def is_wider(type: Any, scalar: Any) -> bool:
    """Whether `type` is a better home for a mix of itself and the `scalar` type."""
    if not hasattr(type, "_wp_scalar_type_"):
        return False
    return bool(type._shape_) or _width(type) > _width(scalar)


def _width(scalar: Any) -> tuple[bool, int]:
    return machine_type(scalar).is_float, scalar._size_


def for_start(name: str, literal: int | float, type: Any) -> str:
    """For a variable that starts as a literal, and later has to hold a `type`."""
    if type is float32:
        return f"`{name} = {literal}` made it an integer; start it as `{name} = {literal}.0`"
    return f"start it as `{name} = wp.{type_name(type)}(...)`"


def for_operator(symbol: str, a: Operand, b: Operand) -> str | None:
    if is_array(a) or is_array(b):
        return ONE_AT_A_TIME
    if not all(is_scalar(x) or is_composite(x) for x in (a, b)):
        return None
    if whole := next((x for x in (a, b) if is_composite(x)), None):
        if hint := _for_shapes(symbol, whole, b if whole is a else a):
            return hint
    scalars = [default_type(x)._wp_scalar_type_ for x in (a, b)]
    if scalars[0] is scalars[1]:
        return None
    wider = max(scalars, key=_width)
    narrower = default_type(b if wider is scalars[0] else a)
    if shape := narrower._shape_:
        if narrower._family_ not in (Vector, Matrix):
            return "types never mix; give both sides one type of component"
        wider = scalar_vector_or_matrix(shape, wider)
    return f"types never mix; convert one side with `wp.{type_name(wider)}(...)`"


def _for_shapes(symbol: str, whole: Typed, other: Operand) -> str | None:
    if symbol in ("<", "<=", ">", ">="):
        return "compare components, or a `wp.length(...)`"
    if symbol == "**":
        return "multiply instead; for vectors there are `wp.cw_mul` and `wp.length_sq`"
    if symbol in ("+", "-", "==") and is_scalar(other):
        return f"a scalar is not broadcast; repeat it with `wp.{type_name(whole.type)}(...)`"
    if symbol in ("*", "/", "@") and is_composite(whole, Vector) and is_composite(other, Vector):
        return "use `wp.cw_mul`, `wp.cw_div` or `wp.dot`"
    return None
