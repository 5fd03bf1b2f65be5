"""Memory that another library's programs read as they run, which may be after they were called.

A write to it first waits for those programs, so each sees the values from when it was called.
"""

import weakref
from collections.abc import Callable, Iterable

from treadle import _native

_Range = tuple[int, int]

# It is nearly always empty, which is all that an ordinary write asks.
active: dict[int, tuple[list[_Range], Callable[[], object]]] = {}


class Loan:
    """Lasts as long as this object. Each range is a start and an end, and `wait` returns once the
    programs that have been called so far have finished."""

    def __init__(self, ranges: Iterable[_Range], wait: Callable[[], object]) -> None:
        active[id(self)] = list(ranges), wait
        _tell_launchers()
        weakref.finalize(self, _end, id(self)).atexit = False


def _end(key: int) -> None:
    del active[key]
    _tell_launchers()


def _tell_launchers() -> None:
    _native.set_loans([*{x for ranges, _ in list(active.values()) for x in ranges}], settle_all)


def settle_all() -> None:
    for wait in {wait for _, wait in list(active.values())}:
        wait()


settle = _native.settle_loans
