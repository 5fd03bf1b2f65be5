"""Arguments and results, which may be nested."""

import copy
import dataclasses
from collections.abc import Callable
from typing import Any

from treadle._types import Struct


def mapped(function: Callable[..., Any], tree: Any) -> Any:
    """Through tuples, lists, dicts, dataclasses and structs."""
    if isinstance(tree, tuple | list):
        items = [mapped(function, item) for item in tree]
        return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)
    if type(tree) is dict:
        return {key: mapped(function, item) for key, item in tree.items()}
    if not _is_record(tree):
        return function(tree)
    made = copy.copy(tree)
    vars(made).update(mapped(function, vars(tree)))
    return made


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    mapped(found.append, tree)
    return found


def outline(tree: Any) -> object:
    """Equal for trees that differ only in their leaves."""
    if isinstance(tree, tuple | list):
        return type(tree), *map(outline, tree)
    if type(tree) is dict:
        return tuple((key, outline(item)) for key, item in tree.items())
    return (type(tree), outline(vars(tree))) if _is_record(tree) else None


def refilled(tree: Any, values: Any) -> Any:
    remaining = iter(values)
    return mapped(lambda _: next(remaining), tree)


def _is_record(value: Any) -> bool:
    """Our own dataclasses, such as dimensions, are leaves."""
    is_theirs = dataclasses.is_dataclass(value) and not type(value).__module__.startswith(
        "treadle."
    )
    return isinstance(value, Struct) or (
        is_theirs and not isinstance(value, type) and hasattr(value, "__dict__")
    )
