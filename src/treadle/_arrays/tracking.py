"""A ledger of the memory that is allocated for arrays, by device, scope and line of the program."""

import collections
import contextvars
import dataclasses
import itertools
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self, TextIO

from treadle import config
from treadle._scopes import Scope, Undo

__all__ = ["ScopedMemoryTracker", "print_memory_report"]

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_ORDERS = {"size": "largest first", "chronological": "oldest first"}


class _Block(NamedTuple):
    place: str
    size: int
    description: str


@dataclasses.dataclass
class _Sum:
    count: int = 0
    size: int = 0

    def add(self, size: int, sign: int = 1) -> None:
        self.count += sign
        self.size += sign * size

    def __str__(self) -> str:
        return f"{self.count} ({_in_units(self.size)})"


class _Ledger:
    def __init__(self) -> None:
        self.blocks: dict[int, _Block] = {}
        self.made: dict[str, _Sum] = collections.defaultdict(_Sum)
        self.live: dict[str, _Sum] = collections.defaultdict(_Sum)
        self.peak: dict[str, int] = collections.defaultdict(int)
        self.scopes: dict[tuple[str, str], _Sum] = collections.defaultdict(_Sum)
        # Finalisers run at any moment, so they only leave word.
        self.freed: collections.deque[int] = collections.deque()

    def settle(self) -> None:
        while self.freed:
            block = self.blocks.pop(self.freed.popleft())
            self.live[block.place].add(block.size, -1)


_lock = threading.RLock()
_ledger = _Ledger()
_serials = itertools.count()
_open: set[object] = set()
_scope: contextvars.ContextVar[tuple[str, ...]] = contextvars.ContextVar("scope", default=())


def is_on() -> bool:
    return bool(_open or config.track_memory)


def note(owner: object, place: str, size: int, contents: str) -> None:
    """The memory lives as long as `owner`."""
    frame: Any = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    site = f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
    with _lock:
        ledger, serial = _ledger, next(_serials)
        ledger.settle()
        ledger.blocks[serial] = _Block(place, size, f"{contents} : {site} : {frame.f_code.co_name}")
        ledger.made[place].add(size)
        ledger.live[place].add(size)
        ledger.peak[place] = max(ledger.peak[place], ledger.live[place].size)
        if names := _scope.get():
            ledger.scopes["/".join(names), place].add(size)
    weakref.finalize(owner, ledger.freed.append, serial).atexit = False


def _in_units(size: int) -> str:
    for power, unit in (30, "GB"), (20, "MB"), (10, "KB"):
        if size >> power:
            return f"{size / 2**power:.2f} {unit}"
    return f"{size} B"


def _section(title: str, rows: Iterable[str]) -> list[str]:
    lines = [f"    {row}" for row in rows]
    return [f"  {title}:", *lines] if lines else []


def _report(sort: str, max_items: int) -> str:
    if sort not in _ORDERS:
        raise ValueError(f'`sort` must be "size" or "chronological", not {sort!r}')
    with _lock:
        ledger = _ledger
        ledger.settle()
        peaks = {place: _in_units(size) for place, size in ledger.peak.items()}
        tables: dict[str, dict[str, Any]] = {"Total allocations": ledger.made, "Peak usage": peaks}
        lines = ["Allocation Tracking Report"] + ([] if ledger.made else ["  No allocations."])
        for title, table in {**tables, "Live allocations": ledger.live}.items():
            lines += _section(title, [f"{place:16} {x}" for place, x in table.items()])
        scopes = [f"{name}, on {place}: {x}" for (name, place), x in ledger.scopes.items()]
        lines += _section("Scope breakdown", scopes)
        for place in ledger.live:
            blocks = [block for block in ledger.blocks.values() if block.place == place]
            if sort == "size":
                blocks.sort(key=lambda block: -block.size)
            rows = [f"{_in_units(x.size)} : {x.description}" for x in blocks[: max(max_items, 0)]]
            lines += _section(f"Live {place} allocations, {_ORDERS[sort]}, up to {max_items}", rows)
    return "\n".join(lines)


def print_memory_report(
    file: TextIO | None = None, sort: str = "size", max_items: int = 10
) -> None:
    """Print what has been tracked: totals, peaks, and up to `max_items` live arrays a device.

    It needs `config.track_memory` or an open `ScopedMemoryTracker`. `sort` may be "chronological".
    """
    report = _report(sort, max_items)
    if not is_on():
        raise RuntimeError(
            "allocation tracking is not active; set `wp.config.track_memory = True`, or open a "
            "`wp.ScopedMemoryTracker`"
        )
    print(report, file=file)


class ScopedMemoryTracker(Scope["ScopedMemoryTracker"]):
    """Tracks the arrays that any thread allocates during a `with` block.

    All trackers share one ledger, which starts afresh when tracking is turned on by one.

    Args:
        name: Groups this thread's allocations. Nested trackers make paths, such as "step/contacts".
        active: With False, it does nothing.
        print: Whether to report when the block ends.
        report_func: Takes that report's text, in place of standard output.
    """

    def __init__(
        self,
        name: str = "root",
        active: bool = True,
        print: bool = True,
        report_func: Callable[[str], None] | None = None,
    ) -> None:
        self.name, self.active, self.print, self.report_func = name, active, print, report_func

    def _undoing(self) -> Undo:
        outer, token = _scope.get(), object()
        self._token = token

        def undo() -> None:
            _open.discard(token)
            _scope.set(outer)

        return undo

    def _begin(self) -> Self:
        if self.active:
            with _lock:
                if not is_on():
                    self.clear()
                _open.add(self._token)
            _scope.set((*_scope.get(), self.name))
        return self

    def _end(self, has_failed: bool) -> None:
        if self.active and self.print:
            (self.report_func or print)(_report("size", 10))

    def report(self, file: TextIO | None = None, sort: str = "size", max_items: int = 10) -> None:
        """As `print_memory_report`. It also works after the block."""
        if self.active:
            print(_report(sort, max_items), file=file)

    def clear(self) -> None:
        """Forget all that has been tracked so far."""
        global _ledger
        if self.active:
            _ledger = _Ledger()
