"""The JAX type that carries an element of any type.

A float is carried as itself even while JAX's 64-bit types are off, so that JAX adds its tangents
rightly. Such a value stays between our own operations, which do not narrow it.
"""

import contextlib
from typing import Any

import jax
import numpy as np
from jax import lax

from treadle._functional import carriers
from treadle._types.brain_float import kind_of
from treadle._types.pytrees import has_x64

_BYTE, _WORD = np.dtype(np.uint8), np.dtype(np.uint32)


def carrier_of(dtype: np.dtype[Any]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """The trailing axes and the dtype."""
    if kind_of(dtype) in "iu" and is_narrowed(dtype):
        return (2,), _WORD
    return carriers.carrier_of(dtype)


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
