"""Structs as pytrees of JAX and of PyTorch, without importing either."""

import functools
import sys
import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np

from treadle._imports import when_imported
from treadle._types.annotations import ArrayType, type_of
from treadle._types.composites import Composite
from treadle._types.scalars import ScalarValue, int64, uint64


def has_x64() -> bool:
    return bool(sys.modules["jax"].dtypes.canonicalize_dtype(np.int64) == np.int64)


def register(cls: type) -> None:
    # The reference is weak, so that a process with neither does not keep every struct for ever.
    when_imported("jax", functools.partial(_register_with_jax, weakref.ref(cls)))
    when_imported("torch", functools.partial(_register_with_torch, weakref.ref(cls)))


def _register_with_torch(reference: weakref.ref[type]) -> None:
    if (cls := reference()) is not None:
        sys.modules["torch.utils._pytree"].register_pytree_node(
            cls, _flatten_for_torch, functools.partial(_unflatten_for_torch, cls)
        )


def _flatten_for_torch(instance: Any) -> tuple[list[Any], Any]:
    """Its transformations take only tensors as leaves, so an absent array is not one."""
    values, torch = vars(instance), sys.modules["torch"]
    present = [name for name in _dynamic(instance) if values[name] is not None]
    children = []
    for name in present:
        value, declared = values[name], instance._fields_[name].type
        is_number = type(value) in (bool, int, float) and not instance._from_tree_
        if is_number or isinstance(value, Composite | ScalarValue):
            numbers = (
                value._data.tolist() if isinstance(value, Composite) else declared(value).value
            )
            with torch._C._DisableFuncTorch():  # The transformation that asks has already begun.
                value = torch.tensor(numbers, dtype=getattr(torch, declared._numpy_.name))
        children.append(value)
    return children, (tuple(present), tuple([values[name] for name in instance._static_fields_]))


def _unflatten_for_torch(cls: Any, children: Iterable[Any], context: Any) -> Any:
    given = dict(zip(context[0], children, strict=True))
    return _unflatten(cls, context[1], map(given.get, _dynamic(cls)))


def _register_with_jax(reference: weakref.ref[type]) -> None:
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
