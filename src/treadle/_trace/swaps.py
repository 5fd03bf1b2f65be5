"""Notices a captured body that swaps arrays in Python. It is called once, however often it runs."""

import contextlib
import functools
import types
from collections.abc import Callable, Iterator
from typing import Any

from treadle._arrays import array

_DEPTH = 3  # As in `self.states[0].x`.
_MOST_ITEMS = 1000


def watched(work: Callable[[], object], on_swap: Callable[[], object]) -> Callable[[], object]:
    """Calls `on_swap` after `work` if two places that it can reach have traded their arrays."""

    def run() -> None:
        before = dict(_arrays(work))
        work()
        changed = {path: x for path, x in _arrays(work) if before.get(path, x) is not x}
        if {id(before[path]) for path in changed} & set(map(id, changed.values())):
            on_swap()

    return run


def _arrays(work: object) -> Iterator[tuple[tuple[Any, ...], array]]:
    """Each array that is within a few steps of the function's own names, by its path."""
    pending: list[tuple[tuple[Any, ...], Any]] = [((key,), x) for key, x in _roots(work)]
    seen = set()
    for path, value in pending:
        if isinstance(value, array):
            yield path, value
        elif len(path) <= _DEPTH and id(value) not in seen:
            seen.add(id(value))
            pending += [((*path, key), item) for key, item in _items(value)]


def _roots(work: object) -> Iterator[tuple[Any, Any]]:
    while isinstance(work, functools.partial):
        for key, value in (*enumerate(work.args), *work.keywords.items()):
            yield (id(work), key), value
        work = work.func
    if isinstance(work, types.MethodType):
        yield "self", work.__self__
        work = work.__func__
    if not isinstance(work, types.FunctionType):
        yield "self", work
        return
    for name, cell in zip(work.__code__.co_freevars, work.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # It has no value yet.
            yield name, cell.cell_contents
    yield from ((name, work.__globals__.get(name)) for name in work.__code__.co_names)


def _items(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, types.FunctionType | types.MethodType):
        return list(_roots(value))
    if type(value).__module__.startswith("treadle.") or isinstance(value, type | types.ModuleType):
        return []
    if isinstance(value, list | tuple):
        return list(enumerate(value[:_MOST_ITEMS]))
    members = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    return list(members.items()) if len(members) <= _MOST_ITEMS else []
