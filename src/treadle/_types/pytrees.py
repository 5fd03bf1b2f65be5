"""Structs as JAX pytrees, without importing JAX."""

import functools
import sys
import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np

from treadle._imports import when_jax_is_imported
from treadle._types.annotations import ArrayType, type_of
from treadle._types.composites import Composite
from treadle._types.scalars import ScalarValue, int64, uint64


def has_x64() -> bool:
    return bool(sys.modules["jax"].dtypes.canonicalize_dtype(np.int64) == np.int64)


def register(cls: type) -> None:
    # The reference is weak, so that a process without JAX does not keep every struct for ever.
    when_jax_is_imported(functools.partial(_register, weakref.ref(cls)))


def _register(reference: weakref.ref[type]) -> None:
    if (cls := reference()) is not None:
        sys.modules["jax"].tree_util.register_pytree_with_keys(
            cls, _flatten_with_keys, functools.partial(_unflatten, cls), _flatten
        )


def _child(value: Any, declared: Any, from_tree: bool) -> Any:
    """JAX knows none of our values, so it gets NumPy's."""
    if isinstance(value, Composite):
        return value._data.copy()
    if isinstance(value, ScalarValue) or (type(value) in (bool, int, float) and not from_tree):
        number = declared._numpy_.type(declared(value).value)
        if declared in (int64, uint64) and number.astype(f"{number.dtype.kind}4") != number:
            return number if has_x64() else int(number)  # `jit` refuses this, but would cut that.
        return number
    # A copy, since JAX may read it after the array has changed.
    return value.numpy().copy() if isinstance(type_of(value), ArrayType) else value


def _dynamic(cls: Any) -> list[str]:
    return [name for name in cls._fields_ if name not in cls._static_fields_]


def _flatten(instance: Any) -> tuple[list[Any], Any]:
    values, fields, from_tree = vars(instance), instance._fields_, instance._from_tree_
    children = [_child(values[name], fields[name].type, from_tree) for name in _dynamic(instance)]
    return children, tuple([values[name] for name in instance._static_fields_]) or None


def _flatten_with_keys(instance: Any) -> tuple[list[Any], Any]:
    keys = map(sys.modules["jax"].tree_util.GetAttrKey, _dynamic(instance))
    children, static = _flatten(instance)
    return list(zip(keys, children, strict=True)), static


def _unflatten(cls: Any, static: Any, children: Iterable[Any]) -> Any:
    instance = object.__new__(cls)
    vars(instance).update(zip(cls._static_fields_, static or (), strict=True))
    vars(instance).update(zip(_dynamic(cls), children, strict=True), _from_tree_=True)
    return instance
