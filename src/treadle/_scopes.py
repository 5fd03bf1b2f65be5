"""`with` blocks that put things back wherever Ctrl-C lands.

Python may raise `KeyboardInterrupt` between the last line of `__enter__` and the block, or before
the first line of `__exit__`, where no `try` can catch it. But a `with` statement looks up
`__exit__` first, and holds what it found until it is over, however that comes about. So each
look-up here gives a new object, and the undoing runs when that object dies, if it is still to do.
"""

import functools
import threading
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

T = TypeVar("T")

Undo = Callable[[], object]


class _Latest(threading.local):
    """The `__exit__` that this thread has just looked up."""

    exit: Callable[[], Any] | None = None


_latest = _Latest()


class _Exit:
    def __init__(self, method: Callable[..., None]) -> None:
        self._method = method

    def __get__(self, scope: object, owner: object = None) -> Callable[..., None]:
        if scope is None:
            return self._method
        # Unlike an object of a Python class, this is in no frame that a traceback could keep.
        bound = functools.partial(self._method, scope)
        _latest.exit = weakref.ref(bound)
        return bound


class _Visit:
    """One pass through a scope's block."""

    def __init__(self, undo: Undo, entries: list["_Visit"]) -> None:
        self._undo, self._entries = undo, entries
        self.watch: object = None

    def close(self, _: object = None) -> None:
        self._undo()
        self.watch = None
        if self in self._entries:
            self._entries.remove(self)


class Scope(Generic[T]):
    """Subclasses define `_undoing` and `_begin`, and perhaps `_check_end` and `_end`."""

    def _undoing(self) -> Undo:
        """Changes nothing, and may refuse to begin. What it returns restores the present state,
        also after a part of `_begin` or `_end`, and also if it is called twice."""
        raise NotImplementedError

    def _begin(self) -> T:
        raise NotImplementedError

    def _check_end(self) -> None:
        """May refuse to end, which leaves the scope open."""

    def _end(self, has_failed: bool) -> None:
        """Whatever comes before the undoing."""

    def __enter__(self) -> T:
        bound, _latest.exit = _latest.exit, None
        entries = vars(self).setdefault("_entries", [])
        entry = _Visit(self._undoing(), entries)
        try:
            entries.append(entry)
            if bound and getattr(bound(), "args", [None])[0] is self:
                entry.watch = weakref.ref(bound(), entry.close)
            return self._begin()
        except BaseException:
            entry.close()
            raise

    def __exit__(self, exc_type: object = None, *exception: object) -> None:
        _latest.exit = None
        self._check_end()
        entry = vars(self)["_entries"][-1]
        try:
            self._end(exc_type is not None)
        finally:
            entry.close()

    if not TYPE_CHECKING:
        __exit__ = _Exit(__exit__)
