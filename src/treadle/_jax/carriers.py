"""The JAX type that carries an element of any type.

A float is carried as itself even while JAX's 64-bit types are off, so that JAX adds its tangents
rightly. Such a value stays between our own operations, which do not narrow it.
"""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax import lax

from treadle._types.brain_float import kind_of
from treadle._types.pytrees import has_x64

_BYTE, _WORD = np.dtype(np.uint8), np.dtype(np.uint32)


def carrier_of(dtype: np.dtype[Any]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """The trailing axes and the dtype. A struct goes as its floats, and the rest of it as their
    bits, whose tangents stay zero. With no floats or with several types of them, it goes as
    bytes."""
    if kind_of(dtype) == "V":
        floats = float_types(dtype)
        unit = next(iter(floats)) if len(floats) == 1 else _BYTE
        return (dtype.itemsize // unit.itemsize,), unit
    return ((2,), _WORD) if dtype.kind != "f" and is_narrowed(dtype) else ((), dtype)


@functools.cache
def float_types(dtype: np.dtype[Any]) -> frozenset[np.dtype[Any]]:
    return frozenset(each for each in _scalars(dtype) if kind_of(each) == "f")


def _scalars(dtype: np.dtype[Any]) -> Iterator[np.dtype[Any]]:
    if dtype.base.names is None:
        yield dtype.base
    for name in dtype.base.names or ():
        yield from _scalars(dtype.base[name])


def is_narrowed(dtype: np.dtype[Any]) -> bool:
    """Whether JAX's own functions would turn this type into another."""
    return dtype.itemsize == 8 and not has_x64()


def keeping(*dtypes: np.dtype[Any]) -> contextlib.AbstractContextManager[Any]:
    """A scope in which JAX's own functions keep these types."""
    return jax.enable_x64(True) if any(map(is_narrowed, dtypes)) else contextlib.nullcontext()


def reinterpreted(value: Any, dtype: np.dtype[Any]) -> Any:
    """The same bytes, along one axis."""
    value = value.reshape(-1)
    if value.dtype == dtype:
        return value
    if dtype.kind == "b":
        return reinterpreted(value, _BYTE) != 0
    if value.dtype.kind == "b":
        return reinterpreted(value.astype(_BYTE), dtype)
    if dtype.itemsize > value.dtype.itemsize:
        value = value.reshape(-1, dtype.itemsize // value.dtype.itemsize)
    with keeping(dtype, value.dtype):
        return lax.bitcast_convert_type(value, dtype).reshape(-1)


def constant(values: np.ndarray[Any, Any], dtype: np.dtype[Any]) -> Any:
    """The bytes of `values` as a `dtype`, which makes up their last axis."""
    data = np.frombuffer(values.tobytes(), _WORD if is_narrowed(dtype) else dtype)
    made = reinterpreted(jax.numpy.asarray(data), dtype)
    return made.reshape(*values.shape, values.itemsize // dtype.itemsize)
