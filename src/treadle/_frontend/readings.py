"""Keeps what a kernel first read from Python, for when it has to be compiled again.

A new `max_unroll`, new argument types or a helper's new derivative all lower a kernel anew. None
of them may give it later values of its globals. The exception is a function or a struct that is
defined again in a later run (see `_types/redefinitions.py`), whose new version the kernel takes.
"""

import contextvars
import weakref
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import BuiltinMethodType, MethodType
from typing import Any, NamedTuple, TypeVar

from treadle._frontend.snapshots import snapshot
from treadle._frontend.source import Source
from treadle._frontend.statics import Statics
from treadle._locks import cached_property, compiling
from treadle._types import canonical_type, redefinitions, struct_versions
from treadle._types.redefinitions import Name, Redefinable

T = TypeVar("T")

Path = tuple[str, ...]
_Paths = dict[str, "_Paths"]


class Reading(NamedTuple):
    value: Any  # A copy, if the original could be changed in place.
    attributes: dict[str, "Reading"]


class Readings:
    """The globals and captured variables of one kernel and of its helpers."""

    def __init__(self) -> None:
        self._kept: dict[KeptSource, dict[str, Reading]] = {}
        self._times: dict[KeptSource, int] = {}
        self._version = 0
        self._is_in_doubt = False
        # Definitions that it uses, although no name in `_kept` need show a change in them.
        self._unnamed: set[Name] = set()
        self._listeners: list[weakref.WeakMethod[Callable[[], None]]] = []

    def during(self, lower: Callable[[], T]) -> T:
        """Calls `lower` with the values that are kept. Unless it fails, what else it reads is kept
        too."""
        new: dict[KeptSource, dict[str, Reading]] = {}
        result = self._run(lower, new)
        self._kept = new | self._kept
        for source in new:
            self._times.setdefault(source, next(redefinitions.clock))
            self._watch(source)
        return result

    def looking(self, look: Callable[[], T]) -> T:
        """As `during`, but nothing more is kept."""
        return self._run(look, {})

    def _run(self, work: Callable[[], T], new: dict["KeptSource", dict[str, Reading]]) -> T:
        context = contextvars.copy_context()
        context.run(_in_use.set, (self.kept(), new))
        return context.run(work)

    def kept(self) -> Mapping["KeptSource", Mapping[str, Reading]]:
        if self._is_in_doubt:
            with compiling:
                self._follow_redefinitions()
        return self._kept

    def version(self) -> int:
        """It starts at 0, and goes up when something that was read is replaced."""
        self.kept()
        return self._version

    def rules(self) -> frozenset[object]:
        """The derivatives that users have declared, by now, for the functions that were read."""
        return frozenset(rule for source in self.kept() for rule in source.rules() if rule)

    def add_listener(self, method: Callable[[], None]) -> None:
        """It is called whenever `version` may have changed, for as long as its object lives."""
        self._listeners.append(weakref.WeakMethod(method))

    def watch_type(self, type: Any) -> None:
        self._unnamed.update(struct_versions.watch_structs(type, self))

    def defined_again(self, name: Name) -> None:
        self._is_in_doubt = True
        if name in self._unnamed:
            self._version += 1
        self._tell_listeners()

    def outdate(self, forgotten: Iterable["KeptSource"] = ()) -> None:
        """For a change that no name shows. The `forgotten` functions are read afresh."""
        with compiling:
            self._forget(set(forgotten))
            self._version += 1
            self._tell_listeners()

    def _forget(self, sources: set["KeptSource"]) -> None:
        self._kept = {source: x for source, x in self._kept.items() if source not in sources}
        self._times = {source: x for source, x in self._times.items() if source not in sources}

    def _tell_listeners(self) -> None:
        for listener in list(self._listeners):
            if method := listener():
                method()

    def _watch(self, source: "KeptSource") -> None:
        source.readers.add(self)
        captured = source.function.__code__.co_freevars
        for name, reading in self._kept[source].items():
            # No later run can assign to a captured variable.
            is_fixed = name in captured and isinstance(reading.value, Redefinable)
            for value in () if is_fixed else _values_in(reading):
                if isinstance(value, Redefinable):
                    if value._origin is not None:
                        redefinitions.watch(value._origin, self)
                else:
                    self.watch_type(value)
        for name in source.operator_names:
            if origin := source.present_names()[name]._origin:
                redefinitions.watch(origin, self)
                self._unnamed.add(origin.name)

    def _follow_redefinitions(self) -> None:
        replaced: list[Any] = []
        kept = {}
        for source, names in self._kept.items():
            present, time = source.present_names(), self._times[source]
            kept[source] = {
                name: _followed(reading, present.get(name), time, replaced)
                for name, reading in names.items()
            }
        if replaced:
            self._kept, self._version = kept, self._version + 1
            self._forget({x.source for old in replaced for x in getattr(old, "_definitions", ())})
            for source in self._kept:
                self._watch(source)
        self._is_in_doubt = False


_in_use: contextvars.ContextVar[Any] = contextvars.ContextVar("readings", default=None)


class KeptSource(Source):
    """A function whose free names mean what they first did to the kernel that is being lowered."""

    rules: Callable[[], Iterable[object]] = tuple
    statics: Statics
    # Whether a user may expect it to follow its globals, and so needs a warning that it does not.
    is_watched = True

    @cached_property
    def readers(self) -> weakref.WeakSet[Readings]:
        return weakref.WeakSet()

    def outdate_readers(self, is_gone: bool = False) -> None:
        with compiling:
            for readings in list(self.readers):
                readings.outdate([self] if is_gone else [])

    def free_names(self) -> Mapping[str, Any]:
        present = self.present_names()
        if (in_use := _in_use.get()) is None:
            return present
        kept, new = in_use
        if self in kept:
            return ChainMap({name: _as_read(x) for name, x in kept[self].items()}, present)  # type: ignore[arg-type]
        if self not in new:
            free = _as_tree(self.dotted_names).items()
            new[self] = {name: _read(present[name], rest) for name, rest in free if name in present}
        return present


def _as_tree(names: Iterable[Path]) -> _Paths:
    paths: _Paths = {}
    for parts in names:
        place = paths
        for part in parts:
            place = place.setdefault(part, {})
    return paths


def _read(value: Any, paths: _Paths) -> Reading:
    attributes = {}
    copied = snapshot(value)
    for name, rest in paths.items() if copied is value and not canonical_type(value) else ():
        try:
            attributes[name] = _read(getattr(value, name), rest)
        except Exception:  # Lowering reports it, unless a constant rules out its line.
            continue
    return Reading(copied, attributes)


def _values_in(reading: Reading) -> Iterator[Any]:
    """Its value and those of its attributes, with lists, tuples and dicts taken apart."""
    pending = [reading.value]
    for value in pending:
        if type(value) in (list, tuple, dict):
            pending += value.values() if type(value) is dict else value
        else:
            yield value
    for attribute in reading.attributes.values():
        yield from _values_in(attribute)


def present_attribute(owner: Any, name: str) -> Any:
    try:
        return getattr(owner, name)
    except Exception:  # A property may raise anything.
        return None


def _followed(reading: Reading, now: Any, time: int, replaced: list[Any]) -> Reading:
    """With the new versions of functions and structs. The old ones are added to `replaced`."""
    attributes = {
        name: _followed(each, present_attribute(now, name), time, replaced)
        for name, each in reading.attributes.items()
    }
    return Reading(_newest(reading.value, now, time, replaced), attributes)


def _newest(then: Any, now: Any, time: int, replaced: list[Any]) -> Any:
    if type(then) is dict:
        items = now if type(now) is dict else {}
        return {key: _newest(x, items.get(key), time, replaced) for key, x in then.items()}
    if type(then) in (list, tuple):
        items = dict(enumerate(now)) if type(now) is type(then) else {}
        count = len(replaced)
        each = type(then)(_newest(x, items.get(k), time, replaced) for k, x in enumerate(then))
        return snapshot(now) if len(replaced) > count and items and len(now) != len(then) else each
    newest = now if _replaces(now, then, time) else struct_versions.latest(then)
    if newest is not then:
        replaced.append(then)
    return newest


def _replaces(now: Any, then: Any, time: int) -> bool:
    """A name that has gone on to mean some other function, as a loop's variable does, keeps the
    meaning that it had at the `time` when it was read."""
    if not (isinstance(now, Redefinable) and isinstance(then, Redefinable)):
        return False
    new, old = now._origin, then._origin
    if new is None or old is None:
        return False
    return new.name == old.name and new.time > time and new.is_in_later_run(old)


def _as_read(reading: Reading) -> Any:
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
