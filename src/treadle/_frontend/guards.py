"""Quick tests that the globals which some functions read still have the same values."""

import functools
import types
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from treadle._frontend.function import Function, Intrinsic
from treadle._frontend.readings import KeptSource, Path
from treadle._frontend.snapshots import fingerprint, is_data
from treadle._types import Composite, Struct, canonical_type

_MISSING = object()
_CHANGE_IN_PLACE = tuple, list, dict, Composite, Struct


class Guard(NamedTuple):
    read: Callable[[], Any]
    same: Any  # An object that is certain to pass, if there is one.
    fingerprint: object


class Unguardable(Exception):
    """A function uses an object that could change with no sign of it."""


def all_hold(guards: Iterable[Guard]) -> bool:
    for read, same, expected in guards:
        if (now := read()) is not same and fingerprint(now) != expected:
            return False
    return True


def guards_for(sources: Iterable[KeptSource]) -> list[Guard]:
    found: dict[Hashable, Guard] = {}
    for source in sources:
        function = source.function
        paths = [*source.statics.names_outside, *source.statics.names_to_evaluate()]
        for path in (*paths, *[(name,) for name in source.operator_names]):
            _guard_path(found, function, path)
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        if changeable := [each for each in defaults if isinstance(each, _CHANGE_IN_PLACE)]:
            found[function] = guard(changeable.copy)
    return list(found.values())


def _guard_path(found: dict[Hashable, Guard], function: Any, path: Path) -> None:
    owner, (root, *attributes) = function.__globals__, path
    read: Callable[[], Any] = functools.partial(owner.get, root, _MISSING)
    if root in function.__code__.co_freevars:
        owner = function.__closure__[function.__code__.co_freevars.index(root)]
        read = functools.partial(_contents, owner)
    value = found.setdefault((id(owner), root), guard(read)).read()
    for name in attributes:
        if value is _MISSING or is_data(value):
            return
        read = functools.partial(getattr, value, name, _MISSING)
        value = found.setdefault((id(value), name), guard(read)).read()
    if not _is_known_whole(value):
        raise Unguardable


def _contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _MISSING


def guard(read: Callable[[], Any]) -> Guard:
    try:
        value = read()
    except Exception:  # A property may raise anything.
        raise Unguardable from None
    same = object() if isinstance(value, _CHANGE_IN_PLACE) else value
    return Guard(read, same, fingerprint(value))


def _is_known_whole(value: Any) -> bool:
    """Whether its fingerprint says all that a function could learn from it."""
    if isinstance(value, tuple | list | dict):
        return all(map(_is_known_whole, value.values() if isinstance(value, dict) else value))
    if isinstance(value, types.FunctionType | type) and value.__module__.startswith("treadle."):
        return True
    opaque = Function, Intrinsic, types.BuiltinFunctionType, np.ufunc
    is_type = canonical_type(value) is not None
    return value is _MISSING or is_type or isinstance(value, opaque) or is_data(value)
