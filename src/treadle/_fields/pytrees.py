"""Fields as JAX pytrees: the array is the leaf, with the mask if there is one."""

import functools
import sys
from collections.abc import Iterable
from typing import Any

from treadle._imports import when_imported


def register(cls: Any) -> None:
    """The attributes named in `cls._static` are the tree's structure."""
    when_imported(
        "jax",
        lambda: sys.modules["jax"].tree_util.register_pytree_with_keys(
            cls, _flatten_with_keys, functools.partial(_unflatten, cls), _flatten
        ),
    )


def _flatten(field: Any) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    leaves = (field.ndarray, field._mask) if field._mask_keys else (field.ndarray,)
    return leaves, (*[getattr(field, name) for name in field._static], field.domain._ticks)


def _flatten_with_keys(field: Any) -> tuple[list[Any], tuple[Any, ...]]:
    leaves, static = _flatten(field)
    keys = map(sys.modules["jax"].tree_util.GetAttrKey, ("ndarray", "_mask"))
    return list(zip(keys, leaves, strict=False)), static


def _unflatten(cls: Any, static: tuple[Any, ...], leaves: Iterable[Any]) -> Any:
    """Checks nothing: transformations pass anything at all for a leaf."""
    field = object.__new__(cls)
    vars(field).update(zip(cls._static, static[:-1], strict=True))
    vars(field).update(zip(("ndarray", "_mask"), leaves, strict=False))
    return field
