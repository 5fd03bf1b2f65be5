"""Keeps what a kernel first read from Python, for when it has to be compiled again.

A new `max_unroll`, new argument types or a helper's new derivative all lower a kernel anew. None
of them may give it later values of its globals.
"""

import contextvars
import copy
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping
from types import BuiltinMethodType, MethodType
from typing import Any, NamedTuple, TypeVar

from treadle._frontend.source import Source
from treadle._types import Composite, Struct, canonical_type

T = TypeVar("T")

_Paths = dict[str, "_Paths"]


class _Reading(NamedTuple):
    value: Any  # A copy, if the original could be changed in place.
    attributes: dict[str, "_Reading"]


class Readings:
    """The globals and captured variables of one kernel and of its helpers."""

    def __init__(self) -> None:
        self._kept: dict[KeptSource, dict[str, _Reading]] = {}

    def during(self, lower: Callable[[], T]) -> T:
        """Calls `lower` with the values that are kept. Unless it fails, what else it reads is kept
        too."""
        new: dict[KeptSource, dict[str, _Reading]] = {}
        context = contextvars.copy_context()
        context.run(_in_use.set, (self._kept, new))
        result = context.run(lower)
        self._kept = new | self._kept
        return result

    def looking(self, look: Callable[[], T]) -> T:
        """As `during`, but nothing more is kept."""
        context = contextvars.copy_context()
        context.run(_in_use.set, (self._kept, {}))
        return context.run(look)

    def rules(self) -> frozenset[object]:
        """The derivatives that users have declared, by now, for the functions that were read."""
        return frozenset(rule for source in self._kept for rule in source.rules() if rule)


_in_use: contextvars.ContextVar[Any] = contextvars.ContextVar("readings", default=None)


class KeptSource(Source):
    """A function whose free names mean what they first did to the kernel that is being lowered."""

    rules: Callable[[], Iterable[object]] = tuple

    def free_names(self) -> Mapping[str, Any]:
        present = super().free_names()
        if (in_use := _in_use.get()) is None:
            return present
        kept, new = in_use
        if self in kept:
            return ChainMap({name: _as_read(x) for name, x in kept[self].items()}, present)  # type: ignore[arg-type]
        if self not in new:
            free = _as_tree(self.dotted_names).items()
            new[self] = {name: _read(present[name], rest) for name, rest in free if name in present}
        return present


def _as_tree(names: Iterable[tuple[str, ...]]) -> _Paths:
    paths: _Paths = {}
    for parts in names:
        place = paths
        for part in parts:
            place = place.setdefault(part, {})
    return paths


def _read(value: Any, paths: _Paths) -> _Reading:
    attributes = {}
    copied = _copied(value)
    for name, rest in paths.items() if copied is value and not canonical_type(value) else ():
        try:
            attributes[name] = _read(getattr(value, name), rest)
        except Exception:  # Lowering reports it, unless a constant rules out its line.
            continue
    return _Reading(copied, attributes)


def _copied(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_copied, value))
    if type(value) is dict:
        return {key: _copied(item) for key, item in value.items()}
    return copy.copy(value) if isinstance(value, Composite | Struct) else value


def _as_read(reading: _Reading) -> Any:
    """The object itself, or a stand-in if some of its attributes have changed."""
    value = reading.value
    then = {name: _as_read(each) for name, each in reading.attributes.items()}
    changed = {name: x for name, x in then.items() if not _is_same(getattr(value, name, None), x)}
    return StandIn(value, changed) if changed else value


def _is_same(now: Any, then: Any) -> bool:
    """Each look-up of a method makes a new object."""
    return now is then or (isinstance(then, MethodType | BuiltinMethodType) and then == now)


class StandIn:
    """An object as it was, when some of its attributes had other values."""

    def __init__(self, original: object, attributes: Mapping[str, Any]) -> None:
        self._parts_ = original, attributes

    def __getattr__(self, name: str) -> Any:
        original, changed = self._parts_
        return changed[name] if name in changed else getattr(original, name)
