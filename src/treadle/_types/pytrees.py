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
    return value.numpy() if isinstance(type_of(value), ArrayType) else value


def _flatten(instance: Any) -> tuple[list[Any], None]:
    values, from_tree = vars(instance), instance._from_tree_
    return [_child(values[name], f.type, from_tree) for name, f in instance._fields_.items()], None


def _flatten_with_keys(instance: Any) -> tuple[list[Any], None]:
    keys = map(sys.modules["jax"].tree_util.GetAttrKey, instance._fields_)
    return list(zip(keys, _flatten(instance)[0], strict=True)), None


def _unflatten(cls: Any, _: None, children: Iterable[Any]) -> Any:
    instance = object.__new__(cls)
    vars(instance).update(zip(cls._fields_, children, strict=True), _from_tree_=True)
    return instance
