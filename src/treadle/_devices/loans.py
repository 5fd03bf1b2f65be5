"""Memory that another library's programs read as they run, which may be after they were called.

A write to it first waits for those programs, so each sees the values from when it was called.
"""

import weakref
from collections.abc import Callable, Iterable, Sequence

from treadle import _native

_Range = tuple[int, int]

# It is nearly always empty, which is all that an ordinary write asks.
active: dict[int, tuple[list[_Range], Callable[[], object]]] = {}
# What resources share with their users, and how each notes a write. The keys of the loans that
# cover all of it are in `_of_resources`.
_shared: dict[int, tuple[list[_Range], Callable[[], object]]] = {}
_of_resources: set[int] = set()


class Loan:
    """Lasts as long as this object. Each range is a start and an end, and `wait` returns once the
    programs that have been called so far have finished."""

    def __init__(
        self, ranges: Iterable[_Range], wait: Callable[[], object], of_resources: bool = False
    ) -> None:
        active[id(self)] = list(ranges), wait
        if of_resources:
            _of_resources.add(id(self))
        _tell_launchers()
        weakref.finalize(self, _end, id(self)).atexit = False


def _end(key: int) -> None:
    del active[key]
    _of_resources.discard(key)
    _tell_launchers()


def share(owner: int, ranges: list[_Range], note_write: Callable[[], object]) -> None:
    """Records the ranges that a resource shares with its user, in place of any earlier ones."""
    if ranges:
        _shared[owner] = ranges, note_write
    elif _shared.pop(owner, None) is None:
        return
    if _of_resources:
        _tell_launchers()


def _tell_launchers() -> None:
    lent = [*active.values(), *(_shared.values() if _of_resources else ())]
    _native.set_loans([*{x for ranges, _ in lent for x in ranges}], settle_all)


def settle_all(written: Sequence[_Range] = ((0, 2**64),)) -> None:
    def are_written(ranges: Iterable[_Range]) -> bool:
        return any(start < high and low < end for low, high in ranges for start, end in written)

    shared = list(_shared.values()) if _of_resources else []
    notes = [note_write for ranges, note_write in shared if are_written(ranges)]
    waits = {
        wait
        for key, (ranges, wait) in list(active.items())
        if are_written(ranges) or (notes and key in _of_resources)
    }
    for callback in *waits, *notes:
        callback()


settle = _native.settle_loans
