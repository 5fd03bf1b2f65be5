"""The type of number in which a framework's arrays carry an element of any type."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from treadle._types.brain_float import kind_of

# From an element's type to the trailing axes and the dtype that carry it.
CarrierOf = Callable[[np.dtype[Any]], tuple[tuple[int, ...], np.dtype[Any]]]

BYTE = np.dtype(np.uint8)


def carrier_of(dtype: np.dtype[Any]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """A struct goes as its floats, and the rest of it as their bits, whose tangents stay zero.
    With no floats or with several types of them, it goes as bytes."""
    if kind_of(dtype) != "V":
        return (), dtype
    floats = float_types(dtype)
    unit = next(iter(floats)) if len(floats) == 1 else BYTE
    return (dtype.itemsize // unit.itemsize,), unit


@functools.cache
def is_carried_as_floats(dtype: np.dtype[Any]) -> bool:
    return kind_of(carrier_of(dtype)[1]) == "f"


@functools.cache
def float_types(dtype: np.dtype[Any]) -> frozenset[np.dtype[Any]]:
    return frozenset(each for each in _scalars(dtype) if kind_of(each) == "f")


def _scalars(dtype: np.dtype[Any]) -> Iterator[np.dtype[Any]]:
    if dtype.base.names is None:
        yield dtype.base
    for name in dtype.base.names or ():
        yield from _scalars(dtype.base[name])
