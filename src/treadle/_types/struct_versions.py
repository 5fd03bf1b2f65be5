"""What becomes of a struct whose cell or module is run again.

With the same fields it stays one class, so its values and arrays remain valid. With other fields it
is a new class, which kernels and functions then take in place of the old one.
"""

import weakref
from collections.abc import Iterator
from typing import Any

from treadle._types import redefinitions
from treadle._types.annotations import ArrayType
from treadle._types.redefinitions import Origin, Watcher
from treadle._types.struct_classes import StructType

_origins: weakref.WeakKeyDictionary[type, Origin] = weakref.WeakKeyDictionary()
_successors: weakref.WeakKeyDictionary[type, type] = weakref.WeakKeyDictionary()


def note_definition(struct: Any, origin: Origin) -> None:
    _origins[struct] = origin
    for old in redefinitions.earlier_versions(struct, origin):
        _successors[old], old._is_replaced_ = struct, True
    redefinitions.tell_watchers(origin)


def latest(type: Any) -> Any:
    """A type, or its new version if it is a struct or an array of structs that has one."""
    if isinstance(type, ArrayType) and isinstance(type.dtype, StructType):
        return ArrayType(latest(type.dtype), type.ndim)
    return _successors.get(type, type) if isinstance(type, StructType) else type


def watch_structs(type: Any, watcher: Watcher) -> list[redefinitions.Name]:
    """Watches those that a type is made of, and gives their names."""
    origins = [_origins[each] for each in _structs_in(type) if each in _origins]
    for origin in origins:
        redefinitions.watch(origin, watcher)
    return [origin.name for origin in origins]


def _structs_in(type: Any) -> Iterator[Any]:
    if isinstance(type, ArrayType):
        yield from _structs_in(type.dtype)
    elif isinstance(type, StructType):
        yield type
        for member in {field.type for field in getattr(type, "_fields_", {}).values()}:
            yield from _structs_in(member)
