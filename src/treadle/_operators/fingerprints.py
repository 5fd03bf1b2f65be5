"""Tells when an operator's last trace still holds. When in doubt, it is traced again."""

import types
from typing import Any

import numpy as np

from treadle._algorithms.functions import mentioned_by
from treadle._fields.domains import Dimension, Domain, Shift
from treadle._fields.field import Field

# Their functions depend on nothing but their arguments.
_LIBRARIES = "treadle", "numpy", "math", "builtins", "operator", "_operator"


class Changeable(Exception):
    """A value could change with no sign that is quick to see, as an array or a dict can."""


def of_argument(value: Any) -> object:
    if not isinstance(value, Field):
        return _of(value, set())
    static = [_of(getattr(value, name), set()) for name in value._static]
    array = value.ndarray
    return type(value), *static, type(array), array.dtype, getattr(array, "weak_type", False)


def of_function(function: Any) -> object:
    """With all that it mentions, and that the functions it calls do."""
    return _of(function, set())


def _of(value: Any, seen: set[Any]) -> object:
    if value is None or isinstance(value, int | float | str | np.generic | np.dtype):
        return type(value), repr(value)  # Unlike `==`, it tells -0.0 from 0.0.
    if isinstance(value, tuple):
        return type(value), *[_of(item, seen) for item in value]
    if isinstance(value, Dimension | Domain):
        return value, value._ticks
    if isinstance(value, Shift | np.ufunc) or _is_plain_class(value):
        return value
    if hasattr(value, "_fingerprinted_"):
        return value, _of(value._fingerprinted_, seen)
    if isinstance(value, types.FunctionType | types.BuiltinFunctionType):
        if (value.__module__ or "").partition(".")[0] in _LIBRARIES or value in seen:
            return value
    if not isinstance(value, types.FunctionType):
        raise Changeable
    seen.add(value)
    defaults = value.__defaults__, tuple((value.__kwdefaults__ or {}).items())
    mentioned = [tuple(found[-1:]) for _, found in mentioned_by(value)]
    return value.__code__, _of((defaults, *mentioned), seen)


def _is_plain_class(value: Any) -> bool:
    """Another class's methods might read anything."""
    if not isinstance(value, type):
        return False
    return value.__module__.partition(".")[0] in _LIBRARIES or value.__bases__ == (tuple,)
