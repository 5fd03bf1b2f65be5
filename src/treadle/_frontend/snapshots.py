"""Copies and fingerprints of the Python values that kernels read, which may change in place."""

import copy
import enum
from typing import Any

import numpy as np

from treadle._frontend.values import Identity
from treadle._types import Composite, ScalarValue, Struct, type_of

_NUMBERS = int, float, str, np.generic, enum.Enum, ScalarValue, Composite, Struct


def snapshot(value: Any, copied: tuple[type, ...] = (Composite, Struct)) -> Any:
    """A copy of lists, tuples and dicts, and of the values in them that have those classes."""
    if type(value) in (list, tuple):
        return type(value)(snapshot(item, copied) for item in value)
    if type(value) is dict:
        return {key: snapshot(item, copied) for key, item in value.items()}
    return copy.copy(value) if isinstance(value, copied) else value


def is_data(value: Any) -> bool:
    """Whether it is made only of numbers and strings."""
    if isinstance(value, tuple | list | dict):
        return all(map(is_data, value.values() if isinstance(value, dict) else value))
    return value is None or isinstance(value, _NUMBERS)


def fingerprint(value: Any) -> object:
    """Equal for data with the same contents. Anything else counts by its identity."""
    if isinstance(value, enum.Enum):
        return value.name, fingerprint(value.value)
    if isinstance(value, int | float | str | np.number):
        return type(value), repr(value)  # Unlike `==`, it tells -0.0 from 0.0.
    if isinstance(value, Composite):
        return value._canonical_, bytes(value)
    if isinstance(value, tuple | list):
        return tuple(map(fingerprint, value))
    if isinstance(value, dict):
        return fingerprint(list(value.items()))
    if isinstance(value, ScalarValue):
        return type(value), repr(value.value)
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, Struct):
        return type_of(value), fingerprint([getattr(value, name) for name in value._fields_])
    return Identity(value)
