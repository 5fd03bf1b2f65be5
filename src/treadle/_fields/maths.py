"""Element-wise functions of fields. They take plain numbers too."""

import importlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from treadle._fields.construction import scalar_and_components
from treadle._fields.field import elementwise
from treadle._fields.layout import namespace
from treadle._fields.lazy import Lazy
from treadle._types.jax_values import is_jax_array


def _named(function: Callable[..., Any], name: str) -> None:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"`{name}`, element by element."


def _unary(name: str) -> Callable[[Any], Any]:
    def function(x: Any, /) -> Any:
        return elementwise("negative" if name == "neg" else name, x)

    _named(function, name)
    return function


def _binary(name: str) -> Callable[[Any, Any], Any]:
    def function(a: Any, b: Any, /) -> Any:
        return elementwise(name, a, b)

    _named(function, name)
    return function


abs = _unary("abs")
neg = _unary("neg")
sin = _unary("sin")
cos = _unary("cos")
tan = _unary("tan")
arcsin = _unary("arcsin")
arccos = _unary("arccos")
arctan = _unary("arctan")
sinh = _unary("sinh")
cosh = _unary("cosh")
tanh = _unary("tanh")
arcsinh = _unary("arcsinh")
arccosh = _unary("arccosh")
arctanh = _unary("arctanh")
sqrt = _unary("sqrt")
exp = _unary("exp")
log = _unary("log")
cbrt = _unary("cbrt")
floor = _unary("floor")
ceil = _unary("ceil")
trunc = _unary("trunc")
isfinite = _unary("isfinite")
isinf = _unary("isinf")
isnan = _unary("isnan")
minimum = _binary("minimum")
maximum = _binary("maximum")
fmod = _binary("fmod")
power = _binary("power")


def astype(value: Any, dtype: Any, /) -> Any:
    """The field, or each field of a tuple, with another scalar type."""
    if isinstance(value, tuple):
        return tuple(astype(member, dtype) for member in value)
    scalar, components = scalar_and_components(dtype)
    if components:
        raise TypeError(f"`astype` takes a scalar type, not {dtype.__name__}.")

    def converted(x: Any) -> Any:
        xp = namespace(x)
        return xp.asarray(x, scalar) if isinstance(xp, Lazy) else xp.asarray(x).astype(scalar)

    return elementwise("astype", value, function=converted)


def gamma(x: Any, /) -> Any:
    """The gamma function, element by element."""
    return elementwise("gamma", x, function=_gamma)


def _gamma(x: Any) -> Any:
    if is_jax_array(x):
        return importlib.import_module("jax.scipy.special").gamma(x)
    return np.vectorize(_scalar_gamma, otypes=[np.result_type(x, 1.0)])(x)


def _scalar_gamma(x: float) -> float:
    try:
        return math.gamma(x)
    except OverflowError:
        return math.copysign(math.inf, x)
    except ValueError:
        return math.copysign(math.inf, x) if x == 0 else math.nan
