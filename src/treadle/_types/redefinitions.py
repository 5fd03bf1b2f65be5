"""Tells a definition that replaces an earlier one from one that stands beside it.

A *run* is one execution of a notebook's cell or of a module. Within a run, a second `def` of a name
is an overload or another trip of a loop. In a later run of the same namespace, it is a new version.
"""

import dataclasses
import inspect
import itertools
import re
import sys
import weakref
from collections.abc import Mapping
from types import CodeType, FrameType
from typing import Any, NamedTuple, Protocol

from treadle._locks import compiling

Name = tuple[str, str]  # A module, and a qualified name.

clock = itertools.count()

_DOCTEST_EXAMPLE = re.compile(r"(<doctest .*)\[(\d+)\]>")


class Origin(NamedTuple):
    """How far the top level of a namespace had run, when something was defined."""

    name: Name
    time: int
    namespace: int
    file: str
    code: weakref.ref[CodeType]
    start: tuple[int, int]  # Of that code: the number of a doctest's example, and the line.
    position: tuple[int, int]
    is_top_level: bool  # As opposed to a function's local.
    is_in_import: bool

    def is_in_later_run(self, earlier: "Origin") -> bool:
        """IPython and doctest compile each statement alone, so a run may go on in other code."""
        if self.namespace != earlier.namespace or self.time <= earlier.time:
            return False
        goes_on = self.start > earlier.position and not self.is_in_import
        return self.file != earlier.file or not (self.code is earlier.code or goes_on)


def origin_of(value: Any, scope: Mapping[str, Any]) -> Origin | None:
    """For a function or a class that is being defined in `scope`. None outside any run."""
    if (frame := _running_top_level()) is None:
        return None
    code, namespace, file = frame.f_code, frame.f_globals, frame.f_code.co_filename
    is_in_import = (
        namespace.get("__spec__") is not None
        and namespace.get("__name__") != "__main__"
        and namespace.get("__file__") == file
    )
    example = 0
    if found := _DOCTEST_EXAMPLE.fullmatch(file):
        file, example = found[1], int(found[2])
    first_line = next((line for _, _, line in code.co_lines() if line), 0)
    is_top_level = scope is namespace or "__qualname__" in scope  # That is a class's body.
    return Origin(
        (value.__module__, value.__qualname__),
        next(clock),
        id(namespace),
        file,
        weakref.ref(code),
        (example, first_line),
        (example, frame.f_lineno or 0),
        is_top_level and "<locals>" not in value.__qualname__,
        is_in_import,
    )


def _running_top_level() -> FrameType | None:
    """The nearest module or cell. What it has given to `exec` or to `%%time` is a part of it."""
    found: FrameType | None = None
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        code = frame.f_code
        if not code.co_flags & inspect.CO_OPTIMIZED and code.co_name.startswith("<"):
            if found is None or frame.f_globals is found.f_globals:
                found = frame
        frame = frame.f_back
    return found


class Redefinable:
    """A function, a kernel or a field operator."""

    _origin: Origin | None = None

    def _become(self, new: Any) -> bool:
        """Takes on the code of its new version, in a module that was reloaded, if it can."""
        return False

    def _note_definition(self, origin: Origin | None) -> None:
        """Python's names follow a cell's new definition, but `from m import f` would not follow a
        reload. So there the earlier versions change in place."""
        self._origin = origin
        if origin is not None:
            tell_watchers(origin)
            if origin.is_top_level and origin.is_in_import:
                for old in earlier_versions(self, origin):
                    old._become(self)


@dataclasses.dataclass
class _Versions:
    origin: Origin
    latest: weakref.ref[Any]
    earlier: weakref.WeakSet[Any]  # What the name meant at the end of each earlier run.


_versions: dict[tuple[type, Name], _Versions] = {}


def previous_version(kind: type, origin: Origin) -> Any:
    """What a top-level name meant, if this is its first definition in a later run."""
    known = _versions.get((kind, origin.name))
    return known.latest() if known and origin.is_in_later_run(known.origin) else None


def earlier_versions(new: Any, origin: Origin) -> list[Any]:
    """Notes a top-level definition, and gives those that it replaces."""
    key = type(new), origin.name
    known, previous = _versions.get(key), previous_version(type(new), origin)
    is_related = known is not None and known.origin.namespace == origin.namespace
    earlier = known.earlier if known and is_related else weakref.WeakSet()
    if previous is not None and previous is not new:
        earlier.add(previous)
    _versions[key] = _Versions(origin, weakref.ref(new), earlier)
    return list(earlier)


class Watcher(Protocol):
    def defined_again(self, name: Name) -> None:
        """It is told before the new definition has been assigned to any name."""


_watchers: dict[Name, weakref.WeakKeyDictionary[Watcher, Origin]] = {}


def watch(origin: Origin, watcher: Watcher) -> None:
    _watchers.setdefault(origin.name, weakref.WeakKeyDictionary())[watcher] = origin


def tell_watchers(origin: Origin) -> None:
    """A first definition takes no lock, since a thread that compiles may be awaiting its import."""
    watchers = _watchers.get(origin.name)
    for reference in watchers.keyrefs() if watchers else ():
        watcher = reference()
        if watchers and watcher and origin.is_in_later_run(watchers[watcher]):
            with compiling:
                watcher.defined_again(origin.name)
