"""Warns of a global that was assigned again after a kernel read it, since the kernel ignores that.

A launch cannot afford to look. So this looks after each cell of a notebook, and at exit.
"""

import ast
import atexit
import reprlib
import weakref
from collections.abc import Hashable, Iterator, Mapping
from types import CodeType
from typing import Any, NamedTuple

from treadle import _logs
from treadle._frontend.readings import KeptSource, Path, Reading, Readings, present_attribute
from treadle._frontend.snapshots import fingerprint, is_data
from treadle._frontend.source import dotted_name
from treadle._types.redefinitions import Redefinable

# A module, a qualified name, and what messages call the kernel. Only the latest kernel of each is
# watched, since to define a kernel again is the way to give it new values.
KernelName = tuple[str, str, str]

_watched: weakref.WeakValueDictionary[KernelName, Readings] = weakref.WeakValueDictionary()
_reported: weakref.WeakKeyDictionary[Readings, set[Hashable]] = weakref.WeakKeyDictionary()
_MOST_NAMED = 3


class _Change(NamedTuple):
    source: KeptSource
    path: Path
    then: Any
    now: Any


def watch(name: KernelName, readings: Readings) -> None:
    _watched[name] = readings


def stop_watching(name: KernelName) -> None:
    _watched.pop(name, None)


@atexit.register
def warn() -> None:
    """Once for each kernel, name and new value. Kernels that read the same share a warning."""
    found: dict[Hashable, tuple[_Change, dict[str, None]]] = {}
    for (_, _, kernel), readings in list(_watched.items()):
        for source, names in readings.kept().items():
            for change in _changes(source, names):
                key = change.path, fingerprint(change.then), fingerprint(change.now)
                if key not in _reported.setdefault(readings, set()):
                    _reported[readings].add(key)
                    found.setdefault(key, (change, {}))[1][kernel] = None
    for change, kernels in found.values():
        message = _message(change, list(kernels))
        _logs.warn_explicit(message, RuntimeWarning, change.source.file, _line_of(change))


def _changes(source: KeptSource, names: Mapping[str, Reading]) -> Iterator[_Change]:
    if not source.is_watched:
        return
    present = source.present_names()
    for root, *attributes in source.statics.names_outside:
        if root not in names or root not in present:
            continue
        reading, now, path = names[root], present[root], [root]
        for name in attributes:
            if name not in reading.attributes:
                break
            reading, now = reading.attributes[name], present_attribute(now, name)
            path.append(name)
        if now is not reading.value and now is not None and _differs(reading.value, now):
            yield _Change(source, tuple(path), reading.value, now)


def _differs(then: Any, now: Any) -> bool:
    if isinstance(then, Redefinable) and isinstance(now, Redefinable):
        return _is_rewritten(then, now)
    return is_data(then) and is_data(now) and fingerprint(then) != fingerprint(now)


def _is_rewritten(then: Any, now: Any) -> bool:
    """Whether another `def` in the same cell or module has replaced a function. An overload has
    not, and nor has a loop or a factory that ran the same `def` again."""
    return then.__qualname__ == now.__qualname__ and not _codes(then) <= _codes(now)


def _codes(function: Any) -> set[CodeType]:
    return {each.source.function.__code__ for each in getattr(function, "_definitions", ())}


def _message(change: _Change, kernels: list[str]) -> str:
    named = ", ".join(f"`{kernel}`" for kernel in kernels[:_MOST_NAMED])
    if len(kernels) > _MOST_NAMED:
        named += f" and {len(kernels) - _MOST_NAMED} more"
    subject = f"kernel {named} keeps" if len(kernels) == 1 else f"kernels {named} keep"
    name = ".".join(change.path)
    if isinstance(change.now, Redefinable):
        return (
            f"`{name}` was defined again in the same cell or module, but {subject} the version "
            "from the first launch; define the kernel again after it"
        )
    return (
        f"`{name}` is now {reprlib.repr(change.now)}, but {subject} the value from the first "
        f"launch, {reprlib.repr(change.then)}; pass it as an argument, or define the kernel again"
    )


def _line_of(change: _Change) -> int:
    uses = [*change.source.nodes_of(ast.Name), *change.source.nodes_of(ast.Attribute)]
    return min(x.lineno for x in uses if dotted_name(x) == change.path)
